"""The `.kgc` format: a zip of NumPy arrays and one JSON header. Loading it runs no code."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import IO, Any

import numpy as np

from kgc.hardware.chips.description import Chip
from kgc.hardware.errors import ChipError
from kgc.hardware.network import Layer, Network, Projection

FORMAT = "kgc-program"
VERSION = 2


@dataclass(frozen=True, eq=False)
class Program:
    """A placed network, and what the host needs to make sense of it.

    `host` and `host_arrays` belong to the compiler: its options, and the model that it lowered.
    Nothing in a program is an output of running it.
    """

    target: str
    chip: Chip
    network: Network
    host: dict[str, Any]
    host_arrays: dict[str, np.ndarray]

    @cached_property
    def fingerprint(self) -> str:
        """Equal for programs whose runs are interchangeable."""
        header, arrays = _flatten(self.network)
        digest = hashlib.sha256(json.dumps(header).encode())
        for array in arrays.values():
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def write_program(program: Program, file: IO[bytes]) -> None:
    network, arrays = _flatten(program.network)
    header = {
        "target": program.target,
        "chip": asdict(program.chip),
        "network": network,
        "host": program.host,
    }
    arrays |= {f"host.{name}": array for name, array in program.host_arrays.items()}
    np.savez_compressed(file, header=_encode(header), **arrays)


def read_program(file: IO[bytes]) -> Program:
    header, arrays = _read(file)
    host = {
        name.removeprefix("host."): array
        for name, array in arrays.items()
        if name.startswith("host.")
    }
    return Program(
        header["target"],
        Chip(**header["chip"]),
        _restore(header["network"], arrays),
        header["host"],
        host,
    )


def write_network(network: Network, file: IO[bytes]) -> None:
    header, arrays = _flatten(network)
    np.savez(file, header=_encode({"network": header}), **arrays)


def read_network(file: IO[bytes]) -> Network:
    header, arrays = _read(file)
    return _restore(header["network"], arrays)


def _encode(header: dict[str, Any]) -> np.ndarray:
    return np.frombuffer(
        json.dumps({"format": FORMAT, "version": VERSION, **header}).encode(), np.uint8
    )


def _read(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with np.load(file, allow_pickle=False) as archive:
        header = json.loads(archive["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError("it is not a program")
        if header["version"] > VERSION:
            raise ChipError(
                f"it has program format {header['version']}, and this kgc reads up to {VERSION}. "
                "Upgrade kgc."
            )
        return header, dict(archive)


_CHILDREN = {"layers": Layer, "projections": Projection}


def _flatten(part: Any, path: str = "") -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header: dict[str, Any] = {}
    arrays = {}
    for spec in fields(part):
        value = getattr(part, spec.name)
        if isinstance(value, np.ndarray):
            arrays[path + spec.name] = value
        elif spec.name in _CHILDREN:
            children = [_flatten(child, f"{path}{spec.name}{k}.") for k, child in enumerate(value)]
            header[spec.name] = [child for child, _ in children]
            arrays |= {name: array for _, named in children for name, array in named.items()}
        else:
            header[spec.name] = value.item() if isinstance(value, np.generic) else value
    return header, arrays


def _restore(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> Network:
    def build(kind: type, values: Mapping[str, Any], path: str) -> Any:
        stored = {
            spec.name: arrays[path + spec.name] for spec in fields(kind) if spec.name not in values
        }
        children = {
            name: [build(child, item, f"{path}{name}{k}.") for k, item in enumerate(values[name])]
            for name, child in _CHILDREN.items()
            if name in values
        }
        return kind(**{**values, **stored, **children})

    network = build(Network, header, "")
    network.check_shapes()
    return network
