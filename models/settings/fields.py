"""Every training setting, once: the command line and TOML files are derived from this list."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from kgc.hardware.errors import InputError, unknown_name
from kgc.models.scoring.decoders import DECODERS, Decoder
from kgc.models.settings.kinds import MODELS, ModelKind

PRESETS = ("default", "paper")


def number(default: float, text: str, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"help": text, "range": (low, high)})


def choice(choices: tuple[str, ...], text: str) -> Any:
    return field(default=choices[0], metadata={"help": text, "choices": choices})


def switch(default: bool, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class Architecture:
    """What the model computes. Times are fractions of the window, and weights thresholds."""

    model: str = choice(tuple(MODELS), "the encoder")
    decoder: str = choice(tuple(DECODERS), "the scoring function")
    dimension: int = number(128, "neurons per entity and layer", 2, 2048)
    inverse_relations: bool = switch(True, "learn separate parameters for (?, r, o) queries")
    decoder_terms: bool = switch(True, "learn an offset, and a score for an entity with itself")

    layers: int = number(1, "convolution layers", 1, 4)
    self_loop: bool = switch(True, "let a node hear its own previous layer")
    neighbours: int = number(16, "most neighbours a node hears; 0 for all")
    normalise: str = choice(("node", "relation"), "average a node's edges together, or by relation")
    filters: str = choice(("sparse", "dense"), "shape of the relation filters")
    taps: int = number(2, "synapses per neuron and neighbour, if sparse", 1, 2048)
    messages: int = number(64, "extra first-layer neurons that alone feed the neighbours", 0, 2048)
    filter_law: str = choice(("balanced", "normal", "xavier"), "how the filters are drawn")
    filter_mean: float = number(1.0, "mean of the filter weights, if normal", -100, 100)
    filter_spread: float = number(0.7, "spread of the filter weights, unless xavier", 0, 100)

    drive: bool = switch(
        False, "an entity's weights feed its output neurons, with no relay between"
    )
    message_time: float = number(0.3, "when a message neuron at rest fires, with drive", 0.1, 0.9)

    steps: int = number(64, "time steps in the window", 8, 1024)
    tau: float = number(1.0, "synaptic time constant", 0.05, 4)
    inputs: int = number(1, "input neurons", 1, 256)
    input_span: float = number(0.1875, "time of the last input spike", 0, 0.9)
    input_law: str = choice(("latency", "normal"), "train 1/weight, or the signed weight itself")
    time_scale: float = number(4.0, "embedding units in one window", 1e-3, 1e3)

    def __post_init__(self) -> None:
        if self.dimension % (parts := self.formula.parts):
            needed = (
                "an even dimension" if parts == 2 else f"a multiple of {parts} as its dimension"
            )
            raise InputError(f"the {self.decoder} decoder needs {needed}, not {self.dimension}.")
        messages = self.message_neurons
        if messages and self.dimension % messages:
            raise InputError(f"messages ({messages}) must divide the dimension ({self.dimension}).")
        if self.convolutions and self.diagonals > (messages or self.dimension):
            raise InputError(
                f"a neuron cannot hear {self.diagonals} of a neighbour's "
                f"{messages or self.dimension} neurons. Lower taps, or set messages to 0."
            )
        if self.drive and not self.can_drive:
            raise InputError(
                "--drive needs sr-gcn with one layer, a self-loop, message neurons, balanced "
                "filters, and one input under the latency law."
            )

    @property
    def can_drive(self) -> bool:
        plain = self.layers == self.inputs == 1 and self.input_law == "latency"
        filtered = self.self_loop and self.messages > 0 and self.filter_law == "balanced"
        return self.kind.convolution == "spiking" and plain and filtered

    @property
    def formula(self) -> Decoder:
        return DECODERS[self.decoder]

    @property
    def kind(self) -> ModelKind:
        return MODELS[self.model]

    @property
    def convolutions(self) -> int:
        return self.layers if self.kind.convolution else 0

    @property
    def spiking_layers(self) -> int:
        return self.kind.spiking_input + self.layers * (self.kind.convolution == "spiking")

    @property
    def message_neurons(self) -> int:
        return self.messages if self.convolutions else 0

    @property
    def first_width(self) -> int:
        return self.dimension + self.message_neurons

    @property
    def diagonals(self) -> int:
        """Synapses per neuron and edge."""
        return self.dimension if self.filters == "dense" else self.taps


@dataclass(frozen=True)
class Objective:
    """What training minimises."""

    loss: str = choice(("cross-entropy", "hinge"), "the training objective")
    candidates: int = number(4096, "entities sampled for cross-entropy in larger graphs", 1)
    negatives: int = number(10, "negatives per triple under the hinge loss", 1, 1024)
    margin: float = number(1.0, "margin of the hinge loss")
    relation_loss: float = number(0.25, "weight of a loss on the relation, if the decoder has one")

    n3: float = number(0.02, "weight of the cubic penalty on a triple's vectors")
    l2: float = number(0.0, "weight of the mean-square penalty on all vectors")
    dropout: float = number(0.0, "share of vector components dropped", 0, 0.95)
    blank_rate: float = number(
        0.5, "how often an entity with few facts asks without its own weights", 0, 1
    )
    silence_penalty: float = number(1.0, "push on first-layer neurons that fire late or never")


@dataclass(frozen=True)
class Schedule:
    """How training proceeds."""

    seed: int = number(0, "seed of everything random", 0, 2**32 - 1)
    initial_spread: float = number(0.1, "spread of the initial vectors", 1e-6, 10)
    epochs: int = number(50, "passes over the training triples", 1)
    batch_size: int = number(512, "triples per step", 1)
    learning_rate: float = number(0.03, "Adam's step for the encoder", 1e-9, 1e6)
    decoder_learning_rate: float = number(0.03, "Adam's step for the decoder", 1e-9, 1e6)
    schedule: str = choice(("linear", "constant"), "how the learning rate falls")
    validations: int = number(10, "times the validation MRR is measured", 1)

    @property
    def falling(self) -> bool:
        return self.schedule == "linear"


@dataclass(frozen=True)
class WaveSettings:
    """The wave, a spiking convolution that starts at the subject of a query."""

    wave: bool = switch(False, "train a wave, and mix it with the match")
    optional_wave: bool = switch(False, "leave the wave out unless validation facts show a gain")
    channels: int = number(12, "the wave's channels per entity", 1, 64)
    hops: int = number(3, "edges that the wave travels from the subject", 1, 12)
    gain_exponent: float = number(0.2, "how much the edges of hubs are weakened", 0, 1)
    frozen_wave: bool = switch(False, "leave the wave's relation filters as they were drawn")
    direct_link: bool = switch(True, "let validation weigh a direct link to the subject")
    wave_events: int = number(200_000, "synaptic events that a query may take, on average", 1)
    match_share: float = number(0.0, "weight of the match's scores while the wave learns", 0, 1)
    wave_steps: int = number(500, "the wave's training steps, of 64 queries", 1, 10**6)
    wave_learning_rate: float = number(0.03, "Adam's step for the wave", 1e-9, 1e6)


CONCERNS = (Architecture, Objective, Schedule, WaveSettings)


@dataclass(frozen=True)
class Settings:
    """The values above are a starting point, which `defaults.py` adapts to a graph."""

    architecture: Architecture
    objective: Objective
    schedule: Schedule
    wave: WaveSettings

    def __post_init__(self) -> None:
        if not (self.architecture.kind.embeds or self.wave.wave):
            raise InputError(
                "--model wave is the wave alone. Leave out --no-wave and --preset paper."
            )

    @classmethod
    def of(cls, **values: Any) -> Settings:
        """Read settings by the flat names of options and TOML keys."""
        check_fields(values, *CONCERNS)
        parts: list[Any] = []
        for concern in CONCERNS:
            # Kernels are compiled for the declared types, so a float's 1 becomes 1.0.
            types: dict[str, Any] = {f.name: f.type for f in fields(concern) if f.name in values}
            parts.append(concern(**{name: kind(values[name]) for name, kind in types.items()}))
        return cls(*parts)

    @classmethod
    def stored(cls, values: Mapping[str, Any]) -> Settings:
        """Read a model's record of its settings, without any that kgc no longer has."""
        known = {spec.name for concern in CONCERNS for spec in fields(concern)}
        return cls.of(**{name: value for name, value in values.items() if name in known})

    def flat(self) -> dict[str, Any]:
        return {name: value for part in vars(self).values() for name, value in vars(part).items()}

    def changed(self, **values: Any) -> Settings:
        return Settings.of(**self.flat() | values)


def check_fields(values: Mapping[str, Any], *kinds: type) -> None:
    """Refuse unknown keys and values out of range."""
    specs = {spec.name: spec for kind in kinds for spec in fields(kind)}
    for name, value in values.items():
        if name not in specs:
            raise unknown_name("setting", name, specs)
        _check(name, value, specs[name].type, specs[name].metadata)


def _check(name: str, value: Any, kind: Any, rules: Mapping[str, Any]) -> None:
    accepted = (int, float) if kind is float else kind
    if not isinstance(value, accepted) or isinstance(value, bool) != (kind is bool):
        raise InputError(f"{name} must be of type {kind.__name__}, not {value!r}.")
    if "choices" in rules and value not in rules["choices"]:
        raise unknown_name(name, str(value), rules["choices"])
    if "range" in rules:
        low, high = rules["range"]
        if not (math.isfinite(value) and low <= value <= high):
            span = f"at least {low:g}" if high == math.inf else f"between {low:g} and {high:g}"
            raise InputError(f"{name} must be {span}, not {value}.")
