"""The folder of a sweep or a study, which a later run of it goes on with."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from kgc.storage.outputs import PathLike, check_unnamed, output_folder, table_bytes, write_files

TABLE = "results.csv"


class ResultFolder:
    """A run may replace what the `command` wrote before, as long as nobody has changed it."""

    def __init__(self, path: PathLike, command: str, inputs: list[object], force: bool) -> None:
        self.path = output_folder(path)
        self.cache = output_folder(self.path / "cache")
        self._digests = self.cache / f"{command}.sha256.json"
        self._inputs = inputs
        self._force = force
        self._check([TABLE])

    def write(self, rows: Sequence[Mapping[str, Any]], others: Mapping[str, bytes]) -> None:
        """Write the table of `rows` and the other files, by name: all of them, or none."""
        table = table_bytes(TABLE, list(rows[0]), [list(row.values()) for row in rows])
        contents = {TABLE: table, **others}
        self._check(contents)
        digests = self._written() | {name: _digest(x) for name, x in contents.items()}
        files = {self.path / name: content for name, content in contents.items()}
        write_files(files | {self._digests: json.dumps(digests).encode()})

    def _written(self) -> dict[str, str]:
        return json.loads(self._digests.read_bytes()) if self._digests.exists() else {}

    def _check(self, names: Iterable[str]) -> None:
        written = self._written()
        for name in names:
            path = self.path / name
            ours = path.is_file() and _digest(path.read_bytes()) == written.get(name)
            check_unnamed([path], *self._inputs, force=self._force or ours)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
