"""Opening and saving models, programs and heads, by what a file holds. Loading runs no code.

A program is a NumPy archive, and opens without torch; a model or a head is a torch archive. Each
has one JSON header and named arrays, as `records.py` makes them.
"""

import json
import os
import stat
import tomllib
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from kgc.compile.program import Program
from kgc.hardware.errors import InputError
from kgc.hardware.host import records
from kgc.hardware.host.memory import require_memory
from kgc.keywords import known_keywords
from kgc.models.model import TrainedModel
from kgc.reasoning import calibration, rulings  # noqa: F401  (They define the attachments.)
from kgc.storage import format1, format2
from kgc.storage.outputs import PathLike, atomic_write

VERSION = 3
type Source = PathLike | TrainedModel | Program

# What a file of each format holds, and who makes it.
FORMATS = {
    "TrainedModel": ("kgc-model", "a model from `kgc train`"),
    "Program": ("kgc-program", "a program from `kgc compile`"),
    "Head": ("kgc-attribute-head", "an attribute head from `kgc attributes train`"),
}


def archive_kind(path: PathLike) -> str | None:
    """Tell torch, program and spikes apart by an archive's content; None for any other file."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        return None  # Looking into a pipe would use up its first rows.
    with open(path, "rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return None
    names = read_stored(path, "a kgc file", lambda file: zipfile.ZipFile(file).namelist())
    if any(name.endswith("/data.pkl") for name in names):
        return "torch"
    return "program" if "header.npy" in names else "spikes" if "entities.npy" in names else None


def is_stored(source: object) -> bool:
    """Tell whether this is a model, a program or a file that kgc wrote, and so holds no triples."""
    if isinstance(source, str | os.PathLike):
        return bool(archive_kind(source))
    return isinstance(source, TrainedModel | Program)


def read_stored[T](path: PathLike, what: str, read: Callable[[IO[bytes]], T]) -> T:
    """Read an archive, and blame the file for whatever goes wrong."""
    with open(path, "rb") as file:
        try:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            require_memory(size, f"reading {path}", "Use a machine with more.")
            file.seek(0)
            return read(file)
        except InputError as error:
            raise InputError(f"cannot open {path}: {error}") from error
        except MemoryError, ImportError:
            raise
        except Exception as error:
            raise InputError(
                f"{path} is not {what}, or is truncated or damaged. Copy it again, or make it anew."
            ) from error


def read_item[T](path: PathLike, kind: type[T]) -> T:
    """Open a file that should hold a `kind`, in any format up to ours."""
    name, description = FORMATS[kind.__name__]

    def read(file: IO[bytes]) -> Any:
        envelope, arrays = (_numpy_content if kind is Program else _torch_content)(file)
        if envelope["format"] != name:
            found = dict(FORMATS.values())[envelope["format"]]
            raise InputError(f"it is {found}, and this needs {description}.")
        if (version := envelope["version"]) > VERSION:
            raise InputError(f"it has format {version}, which is newer than this kgc. Upgrade kgc.")
        if version == 1:
            header, arrays = records.flatten(format1.READERS[name](envelope, arrays))
        else:
            header = envelope["header"]
        if version <= 2:
            header = format2.migrate(header, arrays)
        item: Any = records.restore(kind, header, arrays)
        state = envelope.get("resume")
        if state and version <= 2:
            state = format2.training_state(state, item.settings["dimension"])
        return replace(item, resume_state=state) if state else item

    return read_stored(path, description, read)


def _numpy_content(file: IO[bytes]) -> tuple[dict[str, Any], records.Arrays]:
    with np.load(file, allow_pickle=False) as archive:
        return json.loads(archive["header"].tobytes()), dict(archive)


def _torch_content(file: IO[bytes]) -> tuple[dict[str, Any], records.Arrays]:
    import torch

    # torch does not check its archives' sums, and NumPy does as it reads.
    records.require(not zipfile.ZipFile(file).testzip(), "a checksum differs")
    file.seek(0)
    envelope = torch.load(file, map_location="cpu", weights_only=True)
    arrays = {name: tensor.numpy() for name, tensor in envelope["arrays"].items()}
    return envelope | {"header": json.loads(envelope["header"])}, arrays


@known_keywords()
def load(source: Source) -> TrainedModel | Program:
    """Open a model.pt or a model.kgc, whatever its name."""
    if isinstance(source, TrainedModel | Program):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a model, a program or its path, not a {type(source).__name__}.")
    if (kind := archive_kind(source)) in ("torch", "program"):
        return read_item(source, Program) if kind == "program" else read_item(source, TrainedModel)
    raise InputError(f"{source} is neither a model nor a program. `kgc train` makes a model.")


def load_model(source: Source) -> TrainedModel:
    """Open a model, or the model inside a program."""
    loaded = load(source)
    return loaded.model if isinstance(loaded, Program) else loaded


@known_keywords()
def save(item: Any, path: PathLike) -> None:
    """Write a model, a program or an attribute head."""
    if (kind := type(item).__name__) not in FORMATS:
        raise InputError(f"expected a model, a program or a head to save, not a {kind}.")
    resume = getattr(item, "resume_state", None)
    header, arrays = records.flatten(replace(item, resume_state=None) if resume else item)
    envelope = {"format": FORMATS[kind][0], "version": VERSION}
    with atomic_write(path) as file:
        if isinstance(item, Program):
            text = json.dumps(envelope | {"header": header}).encode()
            _write_arrays(file, {"header": np.frombuffer(text, np.uint8), **arrays})
            return
        import torch

        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        content = {"header": json.dumps(header), "arrays": tensors, "resume": resume}
        torch.save(envelope | content, file)


def _write_arrays(file: IO[bytes], arrays: records.Arrays) -> None:
    """Write what `np.savez_compressed` does, whose higher level takes four times as long."""
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read_toml(path: PathLike) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
