"""Walking along a path of up to three roles, which passes no entity twice."""

import numpy as np

from kgc.hardware.host.jit import helper
from kgc.models.graph.links import NOBODY, Links, linked, opposite, other_at, span

Array = np.ndarray
STEPS = 3
NO_STEP = -1
# A walk takes at most so many of an entity's links at a step.
BRANCHES = 48


@helper()
def follow(links: Links, start: int, first: int, second: int, third: int, ends: Array) -> int:
    """Write the ends of a path from `start`, as many as fit, and count them with repeats."""
    size = 0
    begin, end = span(links, start, first)
    for i in range(begin, min(end, begin + BRANCHES)):
        x = other_at(links, i)
        if x == start:
            continue
        if second == NO_STEP:
            if size < len(ends):
                ends[size] = x
                size += 1
            continue
        begin2, end2 = span(links, x, second)
        for j in range(begin2, min(end2, begin2 + BRANCHES)):
            y = other_at(links, j)
            if y in (start, x):
                continue
            begin3, end3 = (j, j + 1) if third == NO_STEP else span(links, y, third)
            for k in range(begin3, min(end3, begin3 + BRANCHES)):
                z = other_at(links, k)
                if third == NO_STEP or (z != start and z != x and z != y):
                    if size == len(ends):
                        return size
                    ends[size] = z
                    size += 1
    return size


@helper(inline=True)
def backwards(links: Links, first: int, second: int, third: int) -> tuple[int, int, int]:
    if second == NO_STEP:
        return opposite(links, first), NO_STEP, NO_STEP
    if third == NO_STEP:
        return opposite(links, second), opposite(links, first), NO_STEP
    return opposite(links, third), opposite(links, second), opposite(links, first)


@helper(inline=True)
def follow_rule(links: Links, anchor: int, role: int, steps: Array, ends: Array) -> int:
    """Follow a rule of the role's relation from either of its ends."""
    first, second, third = steps[0], steps[1], steps[2]
    if role >= links.roles // 2:
        first, second, third = backwards(links, first, second, third)
    return follow(links, anchor, first, second, third, ends)


@helper()
def _meet(links: Links, start: int, first: int, second: int, goal: int, avoided: int) -> bool:
    """Tell whether two steps lead from `start` to `goal`, by the shorter list of links."""
    begin, end = span(links, start, first)
    if begin == end:
        return False
    far, role = goal, opposite(links, second)
    back_begin, back_end = span(links, goal, role)
    if back_end - back_begin < end - begin:
        begin, end = back_begin, back_end
        far, role = start, first
    for place in range(begin, min(end, begin + BRANCHES)):
        x = other_at(links, place)
        if x != start and x != goal and x != avoided and linked(links, far, role, x):
            return True
    return False


@helper()
def connects(links: Links, start: int, first: int, second: int, third: int, goal: int) -> bool:
    """Tell whether a path leads from `start` to `goal`, searching from the end with fewer links."""
    if second == NO_STEP:
        return linked(links, start, first, goal)
    if third == NO_STEP:
        return _meet(links, start, first, second, goal, NOBODY)
    begin, end = span(links, start, first)
    if begin == end:
        return False
    back_begin, back_end = span(links, goal, opposite(links, third))
    if back_end - back_begin < end - begin:
        begin, end = back_begin, back_end
        start, goal = goal, start
        first, second, third = backwards(links, first, second, third)
    for place in range(begin, min(end, begin + BRANCHES // 4)):
        x = other_at(links, place)
        if x != start and x != goal and _meet(links, x, second, third, goal, start):
            return True
    return False
