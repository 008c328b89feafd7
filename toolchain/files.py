"""Opening files by what they hold, and writing them all at once or not at all."""

import csv
import io
import math
import os
import re
import secrets
import stat
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, TypeVar

from kgc.compile.options import Options
from kgc.hardware.errors import ChipError
from kgc.memory import require_memory
from kgc.models.errors import InputError

if TYPE_CHECKING:
    from kgc.hardware.program import Program
    from kgc.models.trained import TrainedModel

PathLike: TypeAlias = str | os.PathLike
Source: TypeAlias = "PathLike | TrainedModel | Program"
T = TypeVar("T")

MOST_LINKS = 8
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def check_output(path: PathLike | None, *inputs: object) -> None:
    """Refuse, before any work is done, a path that cannot be written or that is an input."""
    if path is None:
        return
    if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
        raise InputError(f"the output {str(path)!r} is empty or a folder. Give a file name.")
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise InputError(f"cannot write {path}: it is a loop of symbolic links.")
    place = path if os.path.exists(path) else target.parent
    if not (os.access(place, os.W_OK) and (place is path or target.parent.is_dir())):
        raise InputError(f"cannot write {path}: its folder is missing, or it is read-only.")
    for source in (Path(each) for each in inputs if isinstance(each, str | os.PathLike)):
        if target.is_file() and source.exists() and any(map(target.samefile, _graph_files(source))):
            raise InputError(
                f"the output {path} is also an input, and would be lost. Choose another name."
            )


def make_folder(path: PathLike) -> Path:
    if not os.fspath(path):
        raise InputError("the output folder's name is empty.")
    Path(path).mkdir(parents=True, exist_ok=True)
    return Path(path)


def _graph_files(source: Path) -> list[Any]:
    from kgc.models.graph.readers import split_files

    return list((split_files(source) or {}).values()) if source.is_dir() else [source]


def open_descriptor(path: PathLike) -> int | None:
    """The descriptor that a path such as /dev/stdout stands for."""
    link = Path(path).absolute()
    for _ in range(MOST_LINKS):
        if os.path.realpath(link.parent) == os.path.realpath("/dev/fd") and link.name.isdecimal():
            return int(link.name)
        link = link.parent / link.readlink() if link.is_symlink() else link
    return None


@contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """Write beside the file, then rename: a failure or a kill leaves the earlier file whole."""
    check_output(path)
    # Serialising in memory first keeps a full disk from surfacing inside torch or HDF5.
    buffer = io.BytesIO()
    yield buffer
    descriptor, target = open_descriptor(path), Path(os.path.realpath(path))
    if descriptor is not None or (target.exists() and not target.is_file()):
        # A stream is written where it stands: opening /dev/stdout anew would empty a log.
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
            stream.write(buffer.getbuffer())
        return
    partial = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
    try:
        with open(partial, "xb") as file:
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. An earlier file of that name is unchanged."
        ) from error
    finally:
        partial.unlink(missing_ok=True)


def as_text(name: str) -> str:
    """A name as a cell that no spreadsheet takes for a formula."""
    return "'" + name if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """CSV for a name that ends in .csv, else TSV."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="," if Path(path).suffix.lower() == ".csv" else "\t")
    writer.writerow(header)
    writer.writerows(
        [as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())


def read_toml(path: PathLike) -> dict[str, Any]:
    import tomli

    try:
        return tomli.loads(Path(path).read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error


def archive_kind(path: PathLike) -> str | None:
    """ "torch", "program" or "spikes", by the archive's content; None for any other file."""
    if not stat.S_ISREG(os.stat(path).st_mode):
        return None  # Looking into a pipe would use up its first rows.
    with open(path, "rb") as file:
        if file.read(4) != b"PK\x03\x04":
            return None
    names = read_stored(path, "a kgc file", lambda file: zipfile.ZipFile(file).namelist())
    if any(name.endswith("/data.pkl") for name in names):
        return "torch"
    return "program" if "header.npy" in names else "spikes" if "entities.npy" in names else None


def read_stored(path: PathLike, what: str, read: Callable[[IO[bytes]], T]) -> T:
    """Whatever goes wrong in reading an archive is the file's fault, and is said so."""
    with open(path, "rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            size = sum(member.file_size for member in archive.infolist())
            require_memory(size, f"reading {path}", "Use a machine with more.")
            # torch does not check its archives' sums, and NumPy does as it reads.
            if any(name.endswith("/data.pkl") for name in archive.namelist()) and archive.testzip():
                raise zipfile.BadZipFile
            file.seek(0)
            return read(file)
        except (InputError, ChipError) as error:
            raise InputError(f"cannot open {path}: {error}") from error
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            raise InputError(
                f"{path} is not {what}, or is truncated or damaged. Copy it again, or make it anew."
            ) from error


def load(source: Source) -> "TrainedModel | Program":
    """Open a model.pt or a model.kgc, whatever its name. No code in the file is run."""
    if not isinstance(source, str | os.PathLike):
        return source
    kind = archive_kind(source)
    if kind == "torch":
        from kgc.models.checkpoint import read_model

        return read_stored(source, "a kgc model", read_model)
    if kind == "program":
        return read_stored(source, "a kgc program", _read_whole_program)
    raise InputError(
        f"{source} is neither a model nor a program. `kgc train` makes a model, and `kgc compile` "
        "a program."
    )


def _read_whole_program(file: IO[bytes]) -> "Program":
    from kgc.hardware.program import read_program

    program = read_program(file)
    model, host, last = model_of(program), program.host, program.network.layers[-1]
    consistent = (
        last.used.shape[0] == len(model.graph.entities)
        and last.width in (model.settings.dimension, model.settings.first_width)
        and program.network.spiking == model.settings.spiking_input
        and 0 < host["scale"] < math.inf
        and 1 <= host["window"] < 2**15
        and all(
            math.isfinite(host["summary"][key]) for key in ("valid_mrr_float", "valid_mrr_chip")
        )
    )
    if not consistent:
        raise ValueError("its network and its model differ")
    Options(**host["options"])
    return program


def load_program(source: Source) -> "Program":
    from kgc.hardware.program import Program

    loaded = load(source)
    if not isinstance(loaded, Program):
        name = source if isinstance(source, str | os.PathLike) else "this"
        raise InputError(
            f"{name} is a trained model, not a program. Compile it first, with `kgc compile`."
        )
    return loaded


def model_of(loaded: "TrainedModel | Program") -> "TrainedModel":
    """The model itself, or the one that a program was compiled from."""
    from kgc.models.trained import TrainedModel

    if isinstance(loaded, TrainedModel):
        return loaded
    return TrainedModel.restore(loaded.host["model"], loaded.host_arrays)


def save(item: "TrainedModel | Program", path: PathLike) -> None:
    from kgc.models.trained import TrainedModel

    with atomic_write(path) as file:
        if isinstance(item, TrainedModel):
            from kgc.models.checkpoint import write_model

            write_model(item, file)
        else:
            from kgc.hardware.program import write_program

            write_program(item, file)
