"""The passes that both networks go through, in their order."""

from dataclasses import replace

from kgc.compile.options import Job
from kgc.compile.passes import hubs, inhibition, ranges, shrink
from kgc.compile.summaries import Saving
from kgc.hardware.network.ir import Network

# Each pass leaves alone a network that it does not apply to.
PASSES = {
    "split-hubs": hubs.split_hubs,
    "drop-unused": shrink.drop_unused,
    "fire-once": inhibition.fire_once,
    "stop-early": shrink.stop_early,
    "check-ranges": ranges.check_ranges,
}


def run_passes(network: Network, job: Job) -> tuple[Network, list[Saving]]:
    """Run the passes that the options leave in, and list what each has saved."""
    network = replace(network, storage=job.options.storage)
    savings: list[Saving] = []
    for name in filter(job.options.uses, PASSES):
        before, network = network, PASSES[name](network, job)
        for unit in ("neurons", "steps"):
            old, new = getattr(before, unit), getattr(network, unit)
            if old != new:
                savings.append({"pass": name, "unit": unit, "before": old, "after": new})
    return network, savings
