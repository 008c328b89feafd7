"""Runs of equal keys in a sorted array."""

import numpy as np


def run_starts(keys: np.ndarray, count: int) -> np.ndarray:
    """Where each of the keys 0..count - 1 begins once sorted, and where the last ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])


def run_members(begins: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For runs of `counts` positions from `begins`: each member's run, and its position."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (begins - (counts.cumsum() - counts))[run]


def position_in_run(sorted_keys: np.ndarray) -> np.ndarray:
    index = np.arange(len(sorted_keys))
    begins = np.diff(sorted_keys, prepend=-1) != 0
    return index - np.maximum.accumulate(index * begins)
