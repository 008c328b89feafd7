"""Arrays of keys: runs of equal ones, and finding and numbering them."""

import numpy as np

from kgc.hardware.host.jit import kernel


def run_starts(keys: np.ndarray, count: int) -> np.ndarray:
    """Find where each of the keys 0..count - 1 begins once sorted, and where the last ends."""
    return np.concatenate([[0], np.cumsum(np.bincount(keys, minlength=count))])


def run_members(begins: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List the members of runs of `counts` positions from `begins`: their runs and positions."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) + (begins - (counts.cumsum() - counts))[run]


def position_in_run(sorted_keys: np.ndarray) -> np.ndarray:
    index = np.arange(len(sorted_keys))
    begins = np.diff(sorted_keys, prepend=-1) != 0
    return index - np.maximum.accumulate(index * begins)


def earlier_equals(keys: np.ndarray) -> np.ndarray:
    """Count the equal keys that come before each."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = position_in_run(keys[order])
    return counts


def numbered(*arrays: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give the distinct keys in order of appearance, and each array as places among them."""
    keys, places = _numbered(np.concatenate([array.ravel() for array in arrays]))
    parts = np.split(places, np.cumsum([array.size for array in arrays[:-1]], dtype=int))
    return keys, [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]


@kernel()
def _numbered(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the keys by an open hash table, as sorting takes ten times as long."""
    bits = int(np.log2(len(keys) + 1)) + 2
    table = np.full(2**bits, -1, np.int32)
    mask = len(table) - 1
    distinct, places = np.empty_like(keys), np.empty_like(keys)
    count = 0
    for k, key in enumerate(keys):
        slot = (key * 0x2545F4914F6CDD1D >> (64 - bits)) & mask
        while table[slot] >= 0 and distinct[table[slot]] != key:
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot], distinct[count] = count, key
            count += 1
        places[k] = table[slot]
    return distinct[:count], places


@kernel()
def run_order(keys: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Give the stable order of keys whose `run_starts` are known."""
    order, following = np.empty(len(keys), np.int64), starts.copy()
    for k, key in enumerate(keys):
        order[following[key]] = k
        following[key] += 1
    return order


@kernel()
def spliced(
    values: np.ndarray, starts: np.ndarray, keys: np.ndarray, others: tuple, count: int
) -> np.ndarray:
    """Give the runs of `count` keys, with `others` (values and starts) for the sorted `keys`.

    Keys past those of `starts` must be among them.
    """
    new_values, new_starts = others
    result = np.empty(len(values) + len(new_values), values.dtype)
    size, following, had = 0, 0, len(starts) - 1
    for k in range(len(keys) + 1):
        key = keys[k] if k < len(keys) else count
        kept = values[starts[min(following, had)] : starts[min(key, had)]]
        new = new_values[new_starts[k] : new_starts[min(k + 1, len(keys))]]
        for part in (kept, new):
            into = result[size:]
            for i in range(len(part)):
                into[i] = part[i]
            size += len(part)
        following = key + 1
    return result[:size]


def among(keys: np.ndarray, ordered: np.ndarray) -> np.ndarray:
    """Tell which keys are in a sorted array."""
    if not len(ordered):
        return np.zeros(len(keys), bool)
    return ordered[np.searchsorted(ordered[:-1], keys)] == keys
