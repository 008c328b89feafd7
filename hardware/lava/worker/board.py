"""Compiling a plan for a real Loihi. None of this has run on a chip."""

import importlib
from typing import Any

from lava.magma.compiler.compiler import Compiler
from lava.magma.core.model.py.model import AbstractPyProcessModel
from lava.magma.core.process.process import AbstractProcess
from lava.magma.core.run_configs import Loihi1HwCfg, Loihi2HwCfg

from kgc.hardware.lava.worker.plan import GRADED_BITS, Plan, Refusal
from kgc.hardware.lava.worker.processes import Processes

RUNTIMES = {1: (Loihi1HwCfg, "nahuku"), 2: (Loihi2HwCfg, "oheogulch")}


def compiled_for_board(plan: Plan) -> Processes:
    """Compile the plan's processes for the board, and check that they lie on it."""
    assert plan.route
    config, name = RUNTIMES[plan.route.generation]
    processes = Processes(plan, _intels_adapter)
    processes.config = config()
    pairs = zip(processes.of_block, plan.blocks, strict=True)
    first_core = {process: block.first_core for process, block in pairs if not block.on_host}
    first_core |= {x: plan.blocks[fed].first_core for x, fed in processes.synapses.items()}
    compiler = _InOrder(first_core, {"loihi_gen": name})
    processes.executable = compiler.compile(processes.source, processes.config)
    _check_on_chip([*first_core])
    return processes


def _intels_adapter(shape: tuple[int], spiking: bool, to_host: bool) -> AbstractProcess:
    adapters = importlib.import_module("lava.proc.embedded_io.spike")
    kind = adapters.NxToPyAdapter if to_host else adapters.PyToNxAdapter
    return kind(shape=shape, **({} if spiking else {"num_message_bits": GRADED_BITS}))


class _InOrder(Compiler):
    """Left to itself, Lava orders the processes by their addresses in memory."""

    def __init__(self, first_core: dict[AbstractProcess, int], settings: dict[str, Any]) -> None:
        super().__init__(settings)
        self._first_core = first_core

    def _compile_proc_groups(self, proc_groups: list[list], channel_map: Any) -> tuple[dict, Any]:
        def place(process: AbstractProcess) -> int:
            return self._first_core.get(process, -1)

        ordered = [sorted(group, key=place) for group in proc_groups]
        builders, channel_map = super()._compile_proc_groups(ordered, channel_map)
        return {process: builders[process] for process in sorted(builders, key=place)}, channel_map


def _check_on_chip(processes: list[AbstractProcess]) -> None:
    """Refuse the CPU models that Lava picks, silently, where it finds none for the chip."""
    on_host = [p for p in processes if issubclass(p.model_class, AbstractPyProcessModel)]
    if on_host:
        kinds = ", ".join(sorted({type(process).__name__ for process in on_host}))
        raise Refusal(
            f"Lava would run {len(on_host)} processes ({kinds}) on the CPU, not on Loihi. "
            "Check that the Loihi extension matches lava-nc 0.10.0 and the board."
        )
