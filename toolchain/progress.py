"""Progress bars on standard error, which leave no trace."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tqdm.auto import tqdm


def progress_bar(name: str, shown: bool, items: Any = None, **counts: Any) -> tqdm:
    return tqdm(items, name, disable=not shown, leave=False, mininterval=0.5, **counts)


@contextmanager
def stage_bars(shown: bool) -> Iterator[Callable[[Any], None]]:
    """Give a callback that shows a training's `Progress`, with one bar for each stage."""
    bar = progress_bar("", shown=False)

    def report(progress: Any) -> None:
        nonlocal bar
        if bar.disable or progress.stage != bar.desc or progress.done < bar.n:
            bar.close()
            bar = progress_bar(progress.stage, True, total=progress.total, initial=progress.done)
        bar.set_postfix_str(progress.note, refresh=False)
        bar.update(progress.done - bar.n)

    try:
        yield report if shown else lambda progress: None
    finally:
        bar.close()
