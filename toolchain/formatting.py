"""One value as text, for tables in the terminal, on the page and in files."""

import math
import re
from typing import Any

_PREFIXES = {-4: "p", -3: "n", -2: "µ", -1: "m", 0: "", 1: "k", 2: "M", 3: "G", 4: "T"}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
# Cells that a spreadsheet saves in another form: numbers other than short whole ones, dates, times
# and truth values. And those that begin like a comment.
_MONTH = (
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|t?ember|ober)?"
)
_FRAGILE = re.compile(
    r"'*(?!([1-9]\d{0,10}|0)$)("
    r"[($€£]?[.,]?\d[-\d\s.,:/T]*(e[-+]?\d+|[ap]m|[%)$€£])?$"
    rf"|(\d+[-/ ]?{_MONTH}([-/ ]?\d+)?|{_MONTH}[-/ ]?\d[-/, \d]*|true|false)$"
    r"|(#+|%)( |$))",
    re.IGNORECASE,
)


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        if abs(value) >= 1e4:
            return f"{value:,.0f}"
        # A sparsity just below 1 must not read as 1.
        return f"{value:.7f}" if 0.9995 <= value < 1 else f"{value:.4g}"
    # A name must not be able to steer the terminal.
    text = "-" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def with_unit(value: float, unit: str = "") -> str:
    """Round to three figures and add a prefix, as in 47.7 µJ. A count has no `unit`."""
    if not unit and value < 10_000:
        return f"{round(value):,}"
    rounded = float(f"{value:.3g}")
    power = min(max(math.floor(math.log10(rounded) / 3), -4), 4) if rounded > 0 else 0
    return f"{rounded / 1000**power:.3g} {_PREFIXES[power]}{unit}"


def figure(key: str, value: Any) -> str:
    """Format a value with the unit that its key ends in."""
    if key.endswith("_joules"):
        return with_unit(value, "J")
    return with_unit(value, "s") if key in ("latency_seconds", "cpu_seconds") else cell(value)


def title(key: str) -> str:
    return key.removesuffix("_joules").replace("latency_seconds", "latency").replace("_", " ")


def as_text(name: str) -> str:
    """Make a cell that no spreadsheet takes for a formula."""
    return "'" + name if _FORMULA.match(name) else name


def as_exact_text(name: str) -> str:
    """Make a cell that a spreadsheet also saves as it was, such as 007 or SEPT2."""
    return "'" + name if _FRAGILE.match(name) else as_text(name)


def from_text(cell: str) -> str:
    """Undo `as_text` and `as_exact_text`."""
    return cell[1:] if cell.startswith("'") and as_exact_text(cell) != cell else cell
