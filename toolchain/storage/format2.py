"""Migrating a header of format 2, which named each record by its class.

The numbers here are those that such a file left to the code, and must never change.
"""

from typing import Any

import numpy as np

from kgc.compile.lowering.match import dot_product
from kgc.hardware.host.records import Arrays, array_of, flatten
from kgc.models.graph.answers import opposite

type Header = dict[str, Any]
TAGS = {
    "Vectors": "table",
    "InputSpikes": "input-spikes",
    "SpikingConvolution": "spiking-convolution",
    "Convolution": "convolution",
    "SpikeTimes": "spike-times",
    "Lif": "lif",
    "Graded": "graded",
    "Product": "product",
    "Quantity": "quantity",
    "Classes": "classes",
    "Calibration": "calibration",
    "Rulings": "rulings",
}
# Fields that nothing reads any more.
RETIRED = {
    "TrainedModel": {"examples", "unseen"},
    "Wave": {"match_share", "lead_slope", "lead_intercept"},
}


def migrate(header: Any, arrays: Arrays) -> Any:
    """Give the header of format 3. An array that changes stands in it in place of its name."""
    if isinstance(header, list) and header and isinstance(header[0], dict):
        return [migrate(part, arrays) for part in header]
    if not isinstance(header, dict):
        return header
    name = str(header.get("type"))
    retired = RETIRED.get(name, ())
    record = {key: migrate(part, arrays) for key, part in header.items() if key not in retired}
    if name in TAGS:
        return record | {"type": TAGS[name]}
    if name == "Projection":
        edges = {key: record.pop(key) for key in ("starts", "source", "filter", "gain")}
        return record | {"edges": edges}
    if name == "SetAside":
        return {"facts": record["facts"], "margins": record["leads"]}
    if name == "TrainedModel":
        return _model(record, arrays)
    if name == "Program" and record.get("answering"):
        return record | {"answering": _answering(record["answering"], record["model"], arrays)}
    return record


def _model(model: Header, arrays: Arrays) -> Header:
    """Turn the optional parts into terms."""
    rule, layers, decoder = (model.pop(key) for key in ("rule", "layers", "decoder"))
    wave, mix = model.pop("wave", None), model.pop("mix", None)
    terms: list[Header] = []
    if decoder:
        rule |= {"faintest": 1 / 128, "audible": 4}
        if not rule.get("usual"):
            rule["added_share"] = 0.5 if rule["self_loop"] and not rule["by_relation"] else 0.0
        ones = np.ones(2 * len(model["graph"]["relations"]), np.float32)
        match: Header = {
            "type": "match",
            "weights": mix["match"] if wave else ones,
            "decoder": decoder,
        }
        match |= {"added_bonus": 10.0, "handicap": 2.0, "lone_share": 0.3 if wave else 1.0}
        match["handicap_for_lone"] = True
        terms.append(match | {"embedding": {"layers": layers, "rule": rule}})
    if wave:
        wave["filters"] = _by_hearer(array_of(wave["filters"], arrays))
        term: Header = {"type": "wave", "weights": mix["wave"], "wave": wave}
        terms.append(term | {"held": mix["held"], "new_power": 3.0})
        if array_of(mix["link"], arrays).any():
            terms.append({"type": "link", "weights": mix["link"]})
    attachments = [model.pop(key, None) for key in ("calibration", "rulings")]
    return model | {"terms": terms, "attachments": [each for each in attachments if each]}


def _turned_filters(count: int) -> np.ndarray:
    """Renumber a wave's filters, which went by the sender's role. The self-loop's stays last."""
    return np.append(opposite(np.arange(count - 1), count // 2), count - 1)


def _by_hearer(filters: np.ndarray) -> np.ndarray:
    return filters[_turned_filters(len(filters))]


def _answering(answering: Header, model: Header, arrays: Arrays) -> Header:
    """Name the lowerings, and their projections. The match's were placed, but not stored."""
    network, lowerings = answering["network"], []
    inputs = {each["name"]: each for each in network["inputs"]}
    projections = {each["name"]: each for each in network["projections"]}
    if "query" in inputs:
        lowerings.append({"type": "match", "sampled": 256})
        part = dot_product(inputs["bonus"]["nodes"], inputs["query"]["width"])
        network["projections"].append(_inline(*flatten(part.projections[0])))
    if wave := projections.get("edges"):
        lowerings.append({"type": "wave", "evidence_weight": answering["evidence_weight"]})
        levels = array_of(wave["levels"], arrays)
        filters = array_of(wave["edges"]["filter"], arrays)
        wave |= {"name": "wave", "levels": _by_hearer(levels)}
        wave["edges"]["filter"] = _turned_filters(len(levels))[filters]
    if link := projections.get("links"):
        rule = next(term["wave"]["rule"] for term in model["terms"] if term["type"] == "wave")
        lowerings.append({"type": "link", "most_edges": rule["most_edges"]})
        link["name"] = "link"
    return {"network": network, "lowerings": lowerings, "host_share": 3 / 8}


def _inline(header: Any, arrays: Arrays) -> Any:
    if not isinstance(header, dict):
        return header
    if "array" in header:
        return array_of(header, arrays)
    return {key: _inline(part, arrays) for key, part in header.items()}


def training_state(state: dict[str, Any], dimension: int) -> dict[str, Any]:
    """Migrate an interrupted training. Its first parameter also held any message neurons'."""
    first = next(iter(state.get("weights", {}).values()), None)
    if first is None or first.shape[-1] == dimension:
        return state

    def split(weights: dict[str, Any] | None) -> dict[str, Any] | None:
        if not weights:
            return weights
        joined, *others = weights.values()
        parts = joined[..., :dimension].clone(), joined[..., dimension:].clone(), *others
        return {str(place): part for place, part in enumerate(parts)}

    moments = {int(place) + 1: each for place, each in state["optimiser"]["state"].items()}
    joined = moments.pop(1)
    moments[0] = {name: joined[name][..., :dimension] for name in ("exp_avg", "exp_avg_sq")}
    moments[1] = {name: joined[name][..., dimension:] for name in moments[0]}
    best = state["best"] | {"weights": split(state["best"]["weights"])}
    return state | {
        "weights": split(state["weights"]),
        "optimiser": {"state": moments},
        "best": best,
    }
