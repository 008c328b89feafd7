"""A graph's facts as kernels walk them. A link is a fact as one of its two ends sees it."""

from typing import NamedTuple

import numpy as np

from kgc.hardware.host.jit import helper

NOBODY = -1


class Links(NamedTuple):
    """`codes` are (entity, role, other), sorted. An entity's begin at its place in `starts`."""

    codes: np.ndarray
    starts: np.ndarray
    bits: int
    roles: int


@helper(inline=True)
def other_at(links: Links, place: int) -> int:
    return links.codes[place] & ((1 << links.bits) - 1)


@helper(inline=True)
def role_at(links: Links, entity: int, place: int) -> int:
    return (links.codes[place] >> links.bits) - entity * links.roles


@helper(inline=True)
def opposite(links: Links, role: int) -> int:
    half = links.roles // 2
    return role + half if role < half else role - half


@helper(inline=True)
def first_from(codes: np.ndarray, begin: int, end: int, code: int) -> int:
    while begin < end:
        middle = (begin + end) >> 1
        if codes[middle] < code:
            begin = middle + 1
        else:
            end = middle
    return begin


@helper()
def span(links: Links, entity: int, role: int) -> tuple[int, int]:
    """Find where an entity's links of one role begin and end."""
    code, end = (entity * links.roles + role) << links.bits, links.starts[entity + 1]
    begin = first_from(links.codes, links.starts[entity], end, code)
    if begin == end or role_at(links, entity, begin) != role:
        return begin, begin
    return begin, first_from(links.codes, begin + 1, end, code + (1 << links.bits))


@helper()
def linked(links: Links, entity: int, role: int, other: int) -> bool:
    code, end = ((entity * links.roles + role) << links.bits) + other, links.starts[entity + 1]
    place = first_from(links.codes, links.starts[entity], end, code)
    return place < end and links.codes[place] == code
