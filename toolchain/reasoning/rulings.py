"""What a user has said of a schema."""

from dataclasses import dataclass, field
from typing import ClassVar

from kgc.hardware.host.records import require
from kgc.models.model import Attachment

MANY, ONE, NONE = range(3)
VALUES = "many", "one", "none"
ENDS = "subject", "object"


@dataclass(frozen=True)
class Ruling:
    """The `values` that a kind has at one end of a relation. No `kind` stands for all others.

    Where a kind has many, it may still have only `one_of` some kinds at the other end.
    """

    relation: str
    end: str
    kind: str
    values: str | None
    one_of: list[str] | None = None

    def check(self) -> None:
        require(self.end in ENDS and self.values in (None, *VALUES), "a ruling is not understood")


@dataclass(frozen=True)
class Rulings(Attachment):
    """Rulings go by names, and so outlast a changed graph.

    `types` is the relation that declares types, "" for none, and None if its name is to tell.
    """

    tag: ClassVar[str] = "rulings"
    types: str | None = None
    one_way: dict[str, bool] = field(default_factory=dict)
    ends: list[Ruling] = field(default_factory=list)
