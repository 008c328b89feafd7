"""Reading format 1, which left its meaning to the code of release 0.1.0.

That code's constants and formulas are repeated here on purpose, and must never change. Each
reader gives the fields of format 2.
"""

import hashlib
import json
from typing import Any

import numpy as np

from kgc.compile.embedding.readout import Readout
from kgc.compile.options import Options
from kgc.hardware.chips.target import Target
from kgc.hardware.host.records import Arrays
from kgc.hardware.network.edges import Edges
from kgc.hardware.network.ir import Input, Network, Population, Projection, Storage
from kgc.hardware.network.neurons import Graded, Lif
from kgc.models.embedding import layers
from kgc.models.graph.graph import Graph
from kgc.models.graph.wiring import NeighbourRule
from kgc.models.scoring.scorer import DecoderWeights

type Header = dict[str, Any]
EDGE_ARRAYS = ("starts", "source", "filter", "gain", "shifts", "levels")


def _model(header: Header, arrays: Arrays, as_compiled: bool = False) -> Header:
    settings, summary = header["settings"], header["summary"]
    train, valid = (arrays[name].astype(np.int64) for name in ("train", "valid"))
    graph = Graph(train=train, valid=valid, **header["graph"])
    counted = summary.get("triples"), summary.get("valid_triples")
    if graph.added or counted != (graph.triple_count, len(valid)):
        summary.pop("valid_mrr", None)  # An update has outdated it.
    else:
        summary["valid_mrr_facts"] = graph.held_out_name
    most = settings["neighbours"]
    by_relation = settings["normalise"] == "relation"
    rule = NeighbourRule(most, 2 * most, 1, by_relation, 0, 4096, settings["self_loop"])
    scoring = arrays["table"], arrays["reflexive"], arrays["offset"]
    decoder = DecoderWeights(settings["decoder"], *scoring)
    encoder = _layers(settings, arrays, as_compiled)
    parts = {"graph": graph, "rule": rule, "layers": encoder, "decoder": decoder}
    return parts | {"type": "TrainedModel", "settings": settings, "summary": summary}


def _layers(settings: Header, arrays: Arrays, as_compiled: bool) -> list[layers.Layer]:
    name = settings["model"]
    rows = (arrays["own"], arrays["blank"])
    banks = []
    for depth in range(0 if name in ("spike", "shallow") else settings["layers"]):
        parts = (arrays[f"filters{depth}.{part}"] for part in ("shifts", "weights", "scales"))
        banks.append((layers.Filters(*parts), 0 if depth else settings["messages"]))
    dense = settings["filters"] == "dense"
    convolutions: list[layers.Layer] = [
        layers.Convolution(*bank, bank is not banks[-1], dense, name != "rgcn") for bank in banks
    ]
    if name in ("shallow", "frozen-rgcn", "rgcn"):
        return [layers.Vectors(*rows), *convolutions]
    spiking = 1 + len(banks) * (name == "sr-gcn")
    delay = 1 / (spiking + 1.25)
    by_latency = settings["input_law"] == "latency"
    times = np.linspace(0, settings["input_span"], settings["inputs"])
    resting = 1 / (1 - np.exp(-np.maximum(delay - times, 0) / settings["tau"])).sum()
    unit = (3.0 * float(resting) if by_latency else 4.0) / 254
    grid = layers.TimeGrid(settings["steps"], settings["tau"], delay * (by_latency or as_compiled))
    first = layers.InputSpikes(*rows, unit, times.tolist(), grid)
    centre = spiking / (spiking + 1.25)
    read = layers.SpikeTimes(grid.steps, centre, spiking / 2, settings["time_scale"])
    if name == "sr-gcn":
        return [first, *(layers.SpikingConvolution(*bank, grid, 2) for bank in banks), read]
    return [first, read, *convolutions]


def _network(header: Header, arrays: Arrays) -> tuple[Network, str]:
    """Read the network, and its fingerprint: a digest of the header, then of each array."""
    names, populations, projections, sender = ["stimulus"], [], [], "input"
    for depth, layer in enumerate(header["layers"]):
        path, name = f"layers{depth}.", f"layer{depth + 1}"
        names += [path + "entity", path + "used"]
        for index, values in enumerate(layer["projections"]):
            paths = {part: f"{path}projections{index}.{part}" for part in EDGE_ARRAYS}
            edges: Header = {part: arrays[stored] for part, stored in paths.items()}
            bank = {part: edges.pop(part) for part in ("shifts", "levels")}
            edges["gain"] = (edges["gain"] / 4096).astype(np.float32)
            ends: Header = {"sender": sender, "receiver": name}
            projections.append(Projection(edges=Edges(**edges), **ends, **bank, **values))
            names += paths.values()
        names.append(path + "core")
        lif = (layer[key] for key in ("threshold", "decay", "inhibition", "inhibition_exponent"))
        neuron = Lif(*lif) if layer["kind"] == "spiking" else Graded(layer["kind"] == "rectified")
        where = (arrays[path + part] for part in ("entity", "used", "core"))
        populations.append(Population(name, neuron, *where))
        sender = name
    digest = hashlib.sha256(json.dumps(header).encode())
    for name in (*names, "chip_of_core"):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    nodes, width = arrays["stimulus"].shape
    inputs = [Input("input", nodes, width, populations[0].spiking)]
    storage = Storage(header["merge_parallel"], header["drop_zeros"], header["share_axons"])
    parts = inputs, populations, projections, [sender], storage, arrays["chip_of_core"]
    return Network(header["steps"], *parts), digest.hexdigest()


def _program(header: Header, arrays: Arrays) -> Header:
    host, sent = header["host"], arrays["stimulus"]
    of_model = {name[5:]: array for name, array in arrays.items() if name.startswith("host.")}
    model = _model(host["model"], of_model, as_compiled=True)
    network, fingerprint = _network(header["network"], arrays)
    readout = Readout(network.outputs[0], unit=host["scale"])
    raster = sent[None]
    for layer in model["layers"]:
        if isinstance(layer, layers.SpikeTimes):
            times = layers.SpikeTimes(host["window"], layer.centre, layer.delay, layer.scale)
            readout = Readout(readout.population, times)
            raster = (np.arange(network.steps)[:, None, None] == sent).astype(np.int32)
        elif isinstance(layer, layers.Convolution) and readout.times:
            readout.convolutions.append(layer)
    # Graded programs kept a number of steps that they had no use for.
    options = Options(**host["options"] | ({} if readout.times else {"steps": None}))
    kinds = ["lif"] if header["chip"]["generation"] == 1 else ["lif", "graded"]
    target = Target(**header["chip"], neuron_kinds=kinds)
    summary = host["summary"] | {"mrr_facts": model["graph"].held_out_name}
    run = {"network": network, "stimulus": {"input": raster}, "readout": readout}
    about = {"options": options, "summary": summary, "fingerprint": fingerprint}
    return {"target": target, "model": model} | run | about


def _head(envelope: Header, arrays: Arrays) -> Header:
    header, triples = envelope["header"], arrays["triples"]
    inputs: Header = {name: arrays[name] for name in ("vectors", "valued", "known", "encoded")}
    return inputs | {
        "settings": header["settings"],
        "coding": header["target"]
        | {"type": "Classes" if "names" in header["target"] else "Quantity"},
        "graph": Graph(header["entities"], header["relations"], triples, triples[:0]),
        "most_edges": 64,
        "weights": {name: tensor.numpy() for name, tensor in envelope["weights"].items()},
        "summary": header["summary"],
    }


READERS = {
    "kgc-model": lambda envelope, arrays: _model(envelope["header"], arrays),
    "kgc-program": _program,
    "kgc-attribute-head": _head,
}
