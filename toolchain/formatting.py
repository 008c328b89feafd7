"""One value as text, for tables in the terminal and on the page."""

from typing import Any


def cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        # A sparsity just below 1 must not read as 1.
        style = ",.0f" if abs(value) >= 1e4 else ".7f" if 0.9995 <= value < 1 else ".4g"
        return format(value, style)
    # A name must not be able to steer the terminal.
    text = "-" if value is None else str(value)
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
