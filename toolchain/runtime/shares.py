"""Spreading a call's work over workers, each with a copy of the snapshot."""

from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from kgc.runtime.snapshot import Snapshot


def in_shares[T](snapshot: Snapshot, work: Callable[[Snapshot, Any], T], items: Any) -> list[T]:
    """Do the `work` on shares of the items, each in a worker; or here, on all of them."""
    workers = snapshot.runtime.workers
    if not (workers.elsewhere and len(items)):
        return [work(snapshot, items)]
    if snapshot.embeds_on_chip:
        snapshot.spikes()  # The workers share this run.
    return workers.in_shares(partial(_then_closing, work, snapshot), items)


def _then_closing[T](work: Callable[[Snapshot, Any], T], snapshot: Snapshot, items: Any) -> T:
    with closing(snapshot):
        return work(snapshot, items)
