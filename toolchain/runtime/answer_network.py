"""A program's answer network with all its synapses, for other software to take."""

from kgc.compile.answering.asking import QueryEncoder
from kgc.compile.program import Program
from kgc.hardware.errors import InputError
from kgc.hardware.synapses import require_expansion_memory
from kgc.runtime.snapshot import Snapshot

ADVICE = "Train with a smaller --dimension or fewer --channels."


def answer_encoder(snapshot: Snapshot, job: str, bytes_per_synapse: int) -> QueryEncoder:
    """Give the encoder, which holds the network, for a `job` that will expand every synapse.

    The match's synapses need a run of the embedding network, so the refusals come first.
    """
    program = snapshot.program
    if not program.answering:
        raise InputError(f"this program has no answer network{_why_none(program)}")
    require_expansion_memory(program.answering.network, job, bytes_per_synapse, ADVICE)
    return program.encoder(snapshot.host())


def _why_none(program: Program) -> str:
    if reason := program.summary.get("on_the_host_because"):
        return (
            f", as the host answers its queries: {reason.rstrip('.')}. "
            "Loihi 2 runs a wave, and the decoders complex, distmult and rescal."
        )
    return ", as an earlier release compiled it. Compile its model.pt again."
