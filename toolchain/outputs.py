"""Writing files all at once or not at all, and never over an input."""

import csv
import io
import os
import secrets
import shutil
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from kgc.formatting import as_text
from kgc.models.errors import InputError

type PathLike = str | os.PathLike
MOST_LINKS = 8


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
            raise InputError(f"the output {path} is also an input. Choose another name.")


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
    partial = _hidden_beside(target)
    try:
        with open(partial, "xb") as file:
            if target.exists():
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            file.write(buffer.getbuffer())
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        unchanged = "An earlier file of that name is unchanged."
        raise InputError(f"cannot write {path}: {error.strerror}. {unchanged}") from error
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: PathLike) -> Iterator[Path]:
    """Fill a folder beside the path, and then put it in the place of whatever is there."""
    target = Path(os.path.realpath(path))
    scratch = _hidden_beside(target)
    (scratch / "new").mkdir(parents=True)
    try:
        yield scratch / "new"
        if target.exists():
            target.rename(scratch / "old")
        (scratch / "new").rename(target)
    finally:
        shutil.rmtree(scratch)


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")


def write_table(
    path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]], quote_all: bool = False
) -> None:
    """CSV for a name that ends in .csv, else TSV."""
    text = io.StringIO()
    mark = "," if Path(path).suffix.lower() == ".csv" else "\t"
    writer = csv.writer(
        text, delimiter=mark, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    )
    writer.writerow(header)
    writer.writerows([as_text(c) if isinstance(c, str) else c for c in row] for row in rows)
    with atomic_write(path) as file:
        file.write(text.getvalue().encode())
