"""The names of entities and relations: their spelling, and the shorter ones that RDF gives them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kgc.hardware.errors import InputError, unknown_name

# Each name's labels, the best first.
type Labels = dict[str, list[str]]
_BRACKETED_IRI = re.compile(r"<([A-Za-z][A-Za-z0-9+.-]*:[^\s<>]+)>")


def clean(name: Any) -> str:
    """Give a name one spelling, however it was typed. 1.0 is "1", and a missing value is ""."""
    if not isinstance(name, str):
        name = name.item() if hasattr(name, "item") else name
        whole = isinstance(name, float) and name.is_integer()
        missing = name is None or str(name) in ("nan", "NaN", "<NA>", "NaT")
        name = "" if missing else str(int(name) if whole else name)
    name = unicodedata.normalize("NFC", name).replace("\xa0", " ").replace("\ufeff", "")
    return unbracketed(name.strip())


def unbracketed(name: str) -> str:
    """Take the angle brackets off an IRI. Older models have names that still bear them."""
    iri = name.startswith("<") and _BRACKETED_IRI.fullmatch(name)
    return iri[1] if iri else name


def essence(name: str) -> str:
    """Strip a name of its case, punctuation and width, for matching keywords."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def spelled_alike(names: Sequence[str], known: Iterable[str] = ()) -> str:
    """Give an example of names that differ only in case, width or a full stop, if there is one."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(".")

    # Hashes sift a million names without a folded copy of each.
    every = [*known, *names] if names else []
    hashes = np.fromiter((hash(folded(name)) for name in every), np.int64, len(every))
    _, group, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
    first: dict[str, str] = {}
    for k in np.flatnonzero(sizes[group] > 1).tolist():
        other = first.setdefault(folded(every[k]), every[k])
        if other != every[k] and k >= len(every) - len(names):
            return f"such as {other!r} and {every[k]!r}"
    return ""


class Vocabulary:
    """Names and their numbers. An RDF name also goes by its prefix, labels and last part."""

    def __init__(
        self, kind: str, names: Sequence[str], prefixes: dict[str, str], labels: Labels
    ) -> None:
        self.kind = kind
        self.names = names
        self._prefixes = prefixes
        self._labels = labels
        self._numbers = {name: number for number, name in enumerate(names)}

    @cached_property
    def _aliases(self) -> dict[str, list[int]]:
        """A label outranks another name's last part."""
        labels, last_parts = defaultdict(list), defaultdict(list)
        for number, name in enumerate(self.names if self._prefixes or self._labels else ()):
            for label in self._labels.get(name, ()):
                labels[label].append(number)
            last_parts[re.split("[/#]", name)[-1]].append(number)
        return {**last_parts, **labels}

    def meanings(self, name: str) -> list[int]:
        if name in self._numbers:
            return [self._numbers[name]]
        full = self.expand(name)
        if full in self._numbers:
            return [self._numbers[full]]
        if (older := f"<{full}>") in self._numbers and unbracketed(older) == full:
            return [self._numbers[older]]
        return self._aliases.get(clean(name), [])

    def find(self, name: str) -> int:
        """Give the name's number; or -1, also for a label that several share."""
        if (number := self._numbers.get(name)) is not None:
            return number
        return numbers[0] if len(numbers := self.meanings(name)) == 1 else -1

    def expand(self, name: str) -> str:
        """Give the spelling under which a name is stored."""
        name = clean(name)
        prefix, colon, rest = name.partition(":")
        return self._prefixes[prefix] + rest if colon and prefix in self._prefixes else name

    def number(self, name: Any, where: str = "") -> int:
        if not (numbers := self.meanings(name)):
            shown = map(self.shown, self.names) if self._prefixes else self.names
            raise unknown_name(self.kind, clean(name), shown, where)
        if len(numbers) > 1:
            listed = ", ".join(repr(self._prefixed(self.names[k])) for k in numbers[:5])
            place = f"{where}: " if where else ""
            raise InputError(f"{place}{name!r} names more than one {self.kind}. Choose: {listed}.")
        return numbers[0]

    def shown(self, name: str) -> str:
        """Give a label that means only this name, or else the name with its prefix."""
        own = [self._numbers.get(name)]
        labels = (label for label in self._labels.get(name, ()) if self.meanings(label) == own)
        return next(labels, None) or self._prefixed(name)

    def _prefixed(self, name: str) -> str:
        fitting = ((p, iri) for p, iri in self._prefixes.items() if name.startswith(iri))
        short = min((f"{p}:{name.removeprefix(iri)}" for p, iri in fitting), key=len, default=name)
        return name if short in self._numbers else short


def places_among(names: list[str], among: list[str]) -> np.ndarray:
    """Find each name's place among others, or -1. An IRI's angle brackets do not count."""
    number = {unbracketed(name): k for k, name in enumerate(among)}
    return np.array([number.get(unbracketed(name), -1) for name in names])
