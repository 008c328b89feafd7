"""Writing files all at once or not at all.

An input is never replaced, and a file that the user did not name only with `force`.
"""

import csv
import io
import os
import secrets
import shutil
import stat
from collections.abc import Buffer, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from kgc.formatting import as_text
from kgc.hardware.errors import InputError

type PathLike = str | os.PathLike
MOST_LINKS = 8


def check_output(path: PathLike | None, *inputs: object) -> None:
    """Refuse, before any work is done, a named path that cannot be written or that is an input."""
    if path is None:
        return
    if os.path.basename(path) in ("", ".", "..") or os.path.isdir(path):
        raise InputError(f"the output {str(path)!r} is empty or a folder. Give a file name.")
    target = Path(os.path.realpath(path))
    if target.is_symlink():
        raise InputError(f"cannot write {path}: it is a loop of symbolic links.")
    if not (
        os.access(path, os.W_OK) if os.path.exists(path) else _is_writable_folder(target.parent)
    ):
        raise InputError(f"cannot write {path}: its folder is missing, or it is read-only.")
    for source in (Path(each) for each in inputs if isinstance(each, str | os.PathLike)):
        if target.is_file() and source.exists() and any(map(target.samefile, _graph_files(source))):
            raise InputError(f"the output {path} is also an input. Choose another name.")


def check_unnamed(paths: Iterable[Path], *inputs: object, force: bool) -> None:
    """Check the files whose names a command chooses. Their folders may not exist yet."""
    present = [path for path in paths if os.path.lexists(path)]
    for path in present:
        check_output(path, *inputs)
    if present and not force:
        more = f" and {len(present) - 1} more" if len(present) > 1 else ""
        raise InputError(f"this would replace {present[0]}{more}. Write elsewhere, or --force.")


@contextmanager
def updating(source: object, output: PathLike | None) -> Iterator[None]:
    """Wait until no other update of the file is under way, if `output` is to replace `source`."""
    paths = [os.path.realpath(x) for x in (source, output) if isinstance(x, str | os.PathLike)]
    if len(paths) < 2 or paths[0] != paths[1]:
        yield
        return
    from filelock import FileLock

    target = Path(paths[0])
    lock = target.with_name(f".{target.name[:100]}.lock")
    with FileLock(lock):
        try:
            yield
        finally:
            # Whoever waits for it notices, and makes a new one.
            with suppress(OSError):
                lock.unlink()


def output_folder(path: PathLike) -> Path:
    """Check, before any work is done, that this folder is there or can be made."""
    if not os.fspath(path):
        raise InputError("the output folder's name is empty.")
    nearest = next(x for x in (Path(path), *Path(path).absolute().parents) if os.path.lexists(x))
    if not _is_writable_folder(nearest):
        raise InputError(f"cannot write into {path}: {nearest} is no folder, or is read-only.")
    return Path(path)


def _is_writable_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.W_OK)


def _graph_files(source: Path) -> list[Any]:
    from kgc.readers.triples import split_files

    return list((split_files(source) or {}).values()) if source.is_dir() else [source]


def open_descriptor(path: PathLike) -> int | None:
    """Find the descriptor that a path such as /dev/stdout stands for."""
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
    write_files({Path(path): buffer.getbuffer()})


def write_files(contents: Mapping[Path, Buffer]) -> None:
    """Write all of these files or none, and make their folders."""
    staged: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            descriptor = open_descriptor(path)
            target = Path(os.path.realpath(path))
            if descriptor is not None or (target.exists() and not target.is_file()):
                # A stream is written where it stands: opening /dev/stdout anew would empty a log.
                with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                    stream.write(content)
                continue
            staged[target] = _hidden_beside(target)
            _write_new(staged[target], content, like=target)
        _put_in_place(staged)
    except BrokenPipeError:
        raise
    except OSError as error:
        unchanged = "Earlier files are unchanged."
        raise InputError(f"cannot write {path}: {error.strerror}. {unchanged}") from error
    finally:
        for partial in filter(os.path.exists, staged.values()):
            partial.unlink()


def _write_new(path: Path, content: Buffer, like: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb") as file:
        if like.exists():
            path.chmod(stat.S_IMODE(like.stat().st_mode))
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _put_in_place(staged: dict[Path, Path]) -> None:
    """Rename staged files. Of several, the old step aside first, so even a kill mixes no two."""
    aside = {x: _hidden_beside(x) for x in staged if x.exists() and len(staged) > 1}
    with ExitStack() as undo:
        for target, hidden in aside.items():
            target.replace(hidden)
            undo.callback(hidden.replace, target)
        for target, partial in staged.items():
            partial.replace(target)
            if len(staged) > 1:
                undo.callback(target.unlink)
        undo.pop_all()
    for hidden in aside.values():
        hidden.unlink()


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


def write_table(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with atomic_write(path) as file:
        file.write(table_bytes(path, header, rows))


def table_bytes(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[Any]],
    quote_all: bool = False,
    protect: Callable[[str], str] = as_text,
) -> bytes:
    """Make CSV for a name that ends in .csv, else TSV. Each text goes through `protect`."""
    text = io.StringIO()
    mark = "," if Path(path).suffix.lower() == ".csv" else "\t"
    writer = csv.writer(
        text, delimiter=mark, quoting=csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    )
    writer.writerow(header)
    writer.writerows([protect(c) if isinstance(c, str) else c for c in row] for row in rows)
    return text.getvalue().encode()
