"""Stands in for Intel's closed extension, so that Lava's open compiler and mapper run to the end.

    python -m tests.hardware.extension PROGRAM [NEURONS_PER_CORE]

It gives a process of neurons as many cores as they fill, or else as many as kgc planned. It prints
where Lava then put each network of the program.
"""

import json
import math
import sys
from collections import Counter
from importlib import import_module
from types import SimpleNamespace
from unittest import mock

import numpy as np

import kgc

compiler, mapper, graphs, utils, sorting = (
    import_module(f"lava.magma.compiler.{name}")
    for name in ("compiler", "mapper", "compiler_graphs", "utils", "compiler_utils")
)
address = import_module("lava.magma.compiler.subcompilers.address")
resources = import_module("lava.magma.core.resources")
ports = import_module("lava.magma.core.process.ports.ports")
protocol = import_module("lava.magma.core.sync.protocols.loihi_protocol").LoihiProtocol
CORES = {}
Model = import_module("lava.magma.core.model.model").AbstractProcessModel


class NcModel(Model, graphs.AbstractNcProcessModel):
    pass


class CModel(Model, graphs.AbstractCProcessModel):
    pass


class Adapter(import_module("lava.magma.core.process.process").AbstractProcess):
    def __init__(self, shape, num_message_bits=0):
        super().__init__()
        self.inp, self.out = ports.InPort(shape), ports.OutPort(shape)


class ToHost(Adapter):
    pass


class NcBuilder:
    def __init__(self, process, initializers):
        self.compiled_resources = [
            SimpleNamespace(l_address=address.NcLogicalAddress(0, core))
            for core in range(CORES.get(process, 1))
        ]
        self.io_ports, self.var_ports, self.var_id_to_var_model_map = initializers, {}, {}

    def map_to_virtual(self, addresses):
        self.addresses = addresses


class CBuilder:
    def __init__(self, initializers):
        self.c_ports, self.ref_ports, self.var_id_to_var_model_map = initializers, {}, {}
        self.address_map = SimpleNamespace(chip_id=None)


class Subcompiler:
    def __init__(self, processes, settings):
        self.processes = processes

    def compile(self, channel_map, partitioning):
        return channel_map


def initializers(process, channel_map, cores):
    made = {}
    for port in (*process.in_ports, *process.out_ports):
        places = [SimpleNamespace(logical_chip_id=0, logical_core_id=k) for k in range(cores)]
        name = f"{process.id} {port.name}"
        made[name] = utils.LoihiIOPortInitializer(name, port.shape, int, "", 64)
        made[name].var_model = SimpleNamespace(address=places) if cores else None
        channel_map.set_port_initializer(port, made[name])
    return made


class NcCompiler(Subcompiler):
    """Synapses lie on the cores of the neurons that they feed, and share their builder."""

    def get_builders(self, channel_map):
        builders = {}
        for neurons in (process for process in self.processes if process in CORES):
            synapses = [x.process for port in neurons.in_ports for x in port.get_src_ports()]
            own = {}
            for process in (neurons, *synapses):
                own |= initializers(process, channel_map, CORES[neurons])
            builders[neurons] = NcBuilder(neurons, own)
        return builders, channel_map


class CCompiler(Subcompiler):
    def get_builders(self, channel_map):
        return {x: CBuilder(initializers(x, channel_map, 0)) for x in self.processes}, channel_map


def models_of(proc, usual=graphs.ProcGroupDiGraphs._find_proc_models):
    if type(proc).__module__.startswith("kgc"):
        return usual(proc)
    traits = {port.name: SimpleNamespace(d_type=int) for port in (*proc.in_ports, *proc.out_ports)}
    traits |= {"implements_protocol": protocol, "tags": []}
    traits["required_resources"] = [resources.NeuroCore]
    return [type("Model", (CModel if isinstance(proc, Adapter) else NcModel,), traits)]


def install():
    for name, module in [*sys.modules.items()]:
        if name.startswith("lava.magma") and hasattr(module, "AbstractNcProcessModel"):
            module.AbstractNcProcessModel = NcModel
            module.AbstractCProcessModel = module.CLoihiProcessModel = CModel
    compiler.NcProcCompiler, compiler.CProcCompiler = NcCompiler, CCompiler
    sorting.NcProcessBuilder, sorting.CProcessBuilder = NcBuilder, CBuilder
    graphs.ProcGroupDiGraphs._find_proc_models = staticmethod(models_of)
    adapters = SimpleNamespace(PyToNxAdapter=Adapter, NxToPyAdapter=ToHost)
    sys.modules["lava.proc.embedded_io.spike"] = adapters


def mapped(network, target, batch, per_core):
    """What Lava's compiler makes of the board's graph."""
    from kgc.hardware.lava.board_planning import BoardPlanner
    from kgc.hardware.lava.worker import board

    plan = BoardPlanner(network, target.board, batch).plan()
    planned = {
        number: np.unique(network.population(block.group).cores[block.neurons]).tolist()
        for number, block in enumerate(plan.blocks)
        if not block.on_host
    }

    def sized(*given, build=board.Processes):
        graph = build(*given)
        for number, cores in planned.items():
            neurons = len(plan.blocks[number].neurons)
            CORES[graph.of_block[number]] = (
                math.ceil(neurons / per_core) if per_core else len(cores)
            )
        return graph

    mapper.NUM_VIRTUAL_CORES_L2 = target.cores
    with mock.patch.object(board, "Processes", sized):
        graph = board.compiled_for_board(plan)
    builders = graph.executable.proc_builders
    lavas, ours, counters = [], [], Counter()
    for number, cores in planned.items():
        lavas += [[x.chip_id, x.core_id] for x in builders[graph.of_block[number]].addresses]
        ours += [[int(network.core_chips[core]), core % target.cores] for core in cores]
        if plan.blocks[number].recording and not target.board.link.adapters:
            counters["board"] += len(plan.blocks[number].neurons)
    for process, builder in builders.items():
        if isinstance(process, ToHost):
            counters[builder.address_map.chip_id] += process.inp.size
    nodes = [node.node_type.__name__ for node in graph.executable.node_configs[0]]
    return {
        "as placed": lavas == ours,
        "chips": lavas and max(chip for chip, _ in lavas) + 1,
        "outputs": max(counters.values(), default=0),
        "processes": len(graph.executable.process_list),
        "board": min({*nodes} - {"HeadNode"}),
    }


if __name__ == "__main__":
    install()
    session, per_core = kgc.Session(sys.argv[1], engine="event"), int([*sys.argv, 0][2])
    program = session.snapshot.program
    networks = [network for _, network in program.placed()]
    networks += [program.encoder(session.snapshot.host()).network] if program.answering else []
    for network in networks:
        for batch in range(program.target.board.link.batches(network)):
            print(json.dumps(mapped(network, program.target, batch, per_core)))
