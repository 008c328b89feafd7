"""Finding the names of a graph that a new name may be a misspelling of.

Two words are one typo apart if dropping at most one letter from each makes them equal. That covers
a missing, an extra and a wrong letter, and two swapped ones. Digits are never dropped, so numbered
names such as box12 and box13 are not alike.
"""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain

from kgc.models.graph.names import Labels

MOST_LISTED = 3
# Shorter words, such as Ada and Ida, are too often a letter apart on purpose.
SHORTEST_WORD, FEWEST_LETTERS = 4, 3
_NAMESPACE = re.compile(r"^<?\w+://.*[/#](?=[^>\n])", re.MULTILINE)
# Accents, spaces and punctuation, except where that keeps 1.12 apart from 11.2.
_ORNAMENT = re.compile(r"[\u0300-\u036f _.,:;'’\"()<>/-](?!(?<=\d.)\d)")  # noqa: RUF001
_NO_DIGITS = re.compile(r"[^\d\n]+")


def near_spellings(new: Sequence[str], known: Sequence[str], labels: Labels) -> list[list[str]]:
    """List for each new name the known ones that it nearly spells, the closest first.

    Case, accents and punctuation do not count. An IRI goes by its last part and its labels.
    """
    if not new:
        return []
    words, digits = _folded(new)
    typed = defaultdict(list)
    # One typo leaves a word's digits and one of its halves. Few known names share both.
    halves: dict[tuple[int, str], set[str]] = defaultdict(set)
    for place, (word, number) in enumerate(zip(words, digits, strict=True)):
        for variant in _variants(word):
            typed[variant].append(place)
        for length in range(len(word) - 1, len(word) + 2):
            halves[length, number].update(_halves(word, length))

    labelled = [name for name in known if name in labels] if labels else []
    owners = chain(known, (name for name in labelled for _ in labels[name]))
    spellings = chain(known, (label for name in labelled for label in labels[name]))
    found: list[dict[str, str]] = [{} for _ in new]
    for name, word, number in zip(owners, *_folded(spellings), strict=True):
        wanted = halves.get((len(word), number))
        if wanted and not wanted.isdisjoint(_halves(word, len(word))):
            for variant in typed.keys() & _variants(word):
                for place in typed[variant]:
                    found[place].setdefault(name, word)
    return [_closest(word, alike) for word, alike in zip(words, found, strict=True)]


def _folded(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Reduce each name to a plain word, and to its digits. As one text, a million go quickly."""
    text = "\n".join(name.replace("\n", " ") for name in names)
    text = _NAMESPACE.sub("", text) if "://" in text else text
    text = _ORNAMENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return text.split("\n"), _NO_DIGITS.sub("", text).split("\n")


def _halves(word: str, length: int) -> tuple[str, str]:
    """Cut a start and an end that a word of `length` has a letter between, so no swap hits both."""
    return word[: (length - 1) // 2], word[len(word) - length // 2 :]


def _variants(word: str) -> list[str]:
    """Give the word, and what is left of it without each letter."""
    shorter = [word[:k] + word[k + 1 :] for k, mark in enumerate(word) if mark.isalpha()]
    if len(word) < SHORTEST_WORD or len(shorter) < FEWEST_LETTERS:
        return [word]
    return [word, *shorter]


def _closest(word: str, alike: dict[str, str]) -> list[str]:
    def likeness(name: str) -> float:
        return difflib.SequenceMatcher(None, word, alike[name]).ratio()

    return sorted(alike, key=likeness, reverse=True)[:MOST_LISTED]
