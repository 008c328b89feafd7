"""Telling whether a column of cells holds numbers, and which."""

import datetime
import re
from collections.abc import Callable, Sequence

import numpy as np

from kgc.hardware.errors import InputError

MISSING = {"", "-", "--", "?", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "unknown"}
_EXPONENT = r"([eE][-+]?\d+)?"
_DECIMAL_POINT = re.compile(r"[-+]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)" + _EXPONENT)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?" + _EXPONENT)
# One mark before three digits may be either a decimal mark or a thousands separator.
TWO_READINGS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUP_GAP = re.compile(r"(?<=\d)[\s'\u2019](?=\d{3}\b)")
_ISO_DATE = re.compile(r"(\d{4})[-/](\d\d)[-/](\d\d)([T ].*)?")
# A number with a sign, a currency or a unit, or a date in words.
_NUMBER_LIKE = re.compile(r"(\W{0,3}|(USD|EUR|GBP|CHF) ?)\d|[^\W\d]{3,9}\.? \d\d?[ ,.-]+\d{2,4}")


def decimal_year(date: datetime.date) -> float:
    return date.year + (date.timetuple().tm_yday - 1) / 366


def parse_numbers(
    cells: Sequence[str], where: Callable[[int], str], decimal: str = "auto"
) -> np.ndarray | None:
    """Read the cells as numbers (NaN where missing), or give None if they are words.

    Unless `decimal` is "point" or "comma", the column as a whole decides between 1,234.5 and
    1.234,5. ISO dates become years.
    """
    texts = [_GROUP_GAP.sub("", cell).replace("\u2212", "-") for cell in cells]
    present = [k for k, text in enumerate(texts) if text.lower() not in MISSING]
    readers = {"point": _with_point, "comma": _with_comma}
    marks = readers if decimal == "auto" else [decimal]
    readings = {mark: np.array([*map(readers[mark], texts)]) for mark in marks}
    faults = {mark: [k for k in present if not np.isfinite(readings[mark][k])] for mark in marks}
    fitting = [mark for mark in readings if not faults[mark]]
    if fitting:
        doubtful = _doubtful({k: texts[k] for k in present}, fitting) if decimal == "auto" else []
        if doubtful:
            k = doubtful[0]
            raise InputError(
                f"{where(k)}: {cells[k]!r} may have a decimal mark or a thousands separator. "
                "Say which with --decimal point or --decimal comma."
            )
        return readings[fitting[0]]
    if _are_words({texts[k] for k in present}, len(present)):
        return None
    first = min(faults.values(), key=len)[0]
    raise InputError(
        f"{where(first)}: {cells[first]!r} is not a plain number or a YYYY-MM-DD date. Correct it, "
        "or use --task classification."
    )


def _doubtful(texts: dict[int, str], fitting: list[str]) -> list[int]:
    """List the cells whose mark would be dropped as a separator, or might be one, without proof."""
    either = [k for k, text in texts.items() if TWO_READINGS.fullmatch(text)]
    separator = "," if fitting[0] == "point" else "."
    if dropped := [k for k in either if separator in texts[k]]:
        # Only a cell such as 1,234,567 or 1,234.5 shows that this column groups its thousands.
        grouped = any(separator in t and not TWO_READINGS.fullmatch(t) for t in texts.values())
        return [] if grouped else dropped
    # Three decimals throughout are a format, unless whole numbers stand by or all end in 00.
    formatted = len(either) == len(texts) and not all(texts[k].endswith("00") for k in either)
    return either if len(fitting) == 2 and not formatted else []


def _are_words(distinct: set[str], count: int) -> bool:
    """Tell class names from numbers in disguise, which begin with a number or seldom repeat."""
    rare = count >= 10 and 2 * len(distinct) > count
    disguised = [t for t in distinct if _NUMBER_LIKE.match(t) or (rare and re.search(r"\s\d", t))]
    return 2 * len(disguised) < len(distinct)


def _with_point(text: str) -> float:
    return float(text.replace(",", "")) if _DECIMAL_POINT.fullmatch(text) else _year(text)


def _with_comma(text: str) -> float:
    plain = text.replace(".", "").replace(",", ".")
    return float(plain) if _DECIMAL_COMMA.fullmatch(text) else _year(text)


def _year(text: str) -> float:
    date = _ISO_DATE.fullmatch(text)
    try:
        return decimal_year(datetime.date(*map(int, date.groups()[:3]))) if date else np.nan
    except ValueError:
        return np.nan
