"""Progress bars on standard error, which leave no trace."""

from typing import Any

from tqdm.auto import tqdm


def progress_bar(name: str, shown: bool, items: Any = None, **counts: Any) -> tqdm:
    return tqdm(items, name, disable=not shown, leave=False, mininterval=0.5, **counts)
