"""Telling whether a column of cells holds numbers, and which."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np

from kgc.models.errors import InputError

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?"])
_EXPONENT = r"([eE][-+]?\d+)?"
_DECIMAL_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)" + _EXPONENT)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?" + _EXPONENT)
_GROUP_GAP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)([T ].*)?")
_NUMBER_LIKE = re.compile(
    r"[^\w]{0,2}\d[\d.,/:\-\s]*\)?(\s*[%\u20ac$\u00a3]|\s+\w{1,4}|[a-zA-Z]{1,2})?"
    r"|(\d\d?[ .-]+[^\W\d]{3,9}|[^\W\d]{3,9}\.? \d\d?)[ ,.-]+\d{2,4}"
)


def decimal_year(date: datetime.date) -> float:
    return date.year + (date.timetuple().tm_yday - 1) / 366


def parse_numbers(cells: Sequence[str], where: Callable[[int], str]) -> np.ndarray | None:
    """The cells as numbers (NaN where missing), or None if they are mostly words.

    The column as a whole decides between 1,234.5 and 1.234,5. ISO dates become years.
    """
    texts = [_GROUP_GAP.sub("", cell).replace("\u2212", "-") for cell in cells]
    present = [k for k, text in enumerate(texts) if text.lower() not in MISSING]
    pointed, commaed = (
        np.array([read(text) for text in texts]) for read in (_with_point, _with_comma)
    )
    bad, bad_with_comma = (
        [k for k in present if not np.isfinite(values[k])] for values in (pointed, commaed)
    )
    if not bad:
        doubtful = [] if bad_with_comma else [k for k in present if "," in texts[k]]
        if not doubtful:
            return pointed if present else None
        raise InputError(
            f"{where(doubtful[0])}: {cells[doubtful[0]]!r} may have a decimal comma or a thousands "
            "separator. Write it with a decimal point and no separator."
        )
    if not bad_with_comma:
        return commaed
    if 2 * sum(not _NUMBER_LIKE.fullmatch(texts[k]) for k in bad) >= len(present):
        return None
    first = min(bad, bad_with_comma, key=len)[0]
    raise InputError(
        f"{where(first)}: {cells[first]!r} is not a plain number or a YYYY-MM-DD date. Correct it, "
        "or use --task classification."
    )


def _with_point(text: str) -> float:
    if date := _ISO_DATE.fullmatch(text):
        try:
            return decimal_year(datetime.date(int(date[1]), int(date[2]), int(date[3])))
        except ValueError:
            return np.nan
    return float(text.replace(",", "")) if _DECIMAL_POINT.fullmatch(text) else np.nan


def _with_comma(text: str) -> float:
    return (
        float(text.replace(".", "").replace(",", ".")) if _DECIMAL_COMMA.fullmatch(text) else np.nan
    )
