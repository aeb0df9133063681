"""Addresses for items that must keep clear of one another: first fit, in an order found by hill climbing.

The problem is NP-hard, so the result is always valid but not always the lowest possible.
"""

from operator import add
from typing import NamedTuple

import numpy as np

from macloom_codegen.graph import Array
from macloom_simulator.jit import compiled

_WORK = 30_000_000  # constraints looked at, in one search
_MOST_TRIES = 4000
_PATIENCE = 4  # a climb ends when a quarter of its tries in a row has gained nothing


class _Packing(NamedTuple):
    """The result of one climb. Packings compare by `top`, which is the end of the highest item."""

    top: int
    order: list[int]  # that the climb started from
    addresses: list[int]


class Problem(NamedTuple):
    """Items to be given addresses.

    `forbidden[i]` holds (j, low, high): address i minus address j may not lie strictly between the two. For
    items that may not overlap at all, that is (j, -sizes[i], sizes[j]). Each pair is listed from both sides.
    """

    sizes: list[int]
    forbidden: list[list[tuple[int, int, int]]]
    orders: list[list[int]]  # of the items, for the search to start from
    alignments: list[int]

    def top(self, addresses: list[int]) -> int:
        """The end of the highest item."""
        return max(map(add, addresses, self.sizes), default=0)


def pack(problem: Problem, goal: int) -> list[int]:
    """An address for each item, a multiple of its alignment, such that the highest end is low.

    The search starts from each of the orders, the best first, and stops once everything lies below `goal`.
    """
    sizes, forbidden, orders, alignments = problem
    if not sizes:
        return []
    bounds = np.cumsum([0, *map(len, forbidden)])
    constraints = np.array([entry for entries in forbidden for entry in entries], np.int64).reshape(-1, 3)
    lengths, units = np.array(sizes, np.int64), np.array(alignments, np.int64)

    def climbed(order: list[int], tries: int) -> _Packing:
        addresses = np.zeros(len(sizes), np.int64)
        work, taken = np.empty((2, len(sizes)), np.int64), np.empty((len(constraints) + 1, 2), np.int64)
        _climb(
            lengths,
            units,
            bounds,
            constraints,
            np.array(order, np.int64),
            addresses,
            goal,
            tries,
            work,
            taken,
        )
        return _Packing(int((addresses + lengths).max()), order, addresses.tolist())

    starts = sorted(climbed(order, 0) for order in orders)
    best = starts[0]
    tries = min(_WORK // (len(constraints) + len(sizes)) // len(starts), _MOST_TRIES)
    for start in starts:
        if best.top > goal:
            best = min(best, climbed(start.order, tries))
    return best.addresses


@compiled
def _climb(
    sizes: Array,
    alignments: Array,
    bounds: Array,
    constraints: Array,
    order: Array,
    best: Array,
    goal: int,
    tries: int,
    work: Array,
    taken: Array,
) -> None:
    """Fill `best` with addresses, trying random changes to `order` and keeping each that is no worse.

    Item i has rows `bounds[i]` to `bounds[i + 1]` of `constraints`. `work` and `taken` are scratch.
    """
    count, addresses, trial = len(sizes), work[0], work[1]
    excess = _first_fit(sizes, alignments, bounds, constraints, order, best, taken, goal)
    random, gained = 1, 0
    for attempt in range(tries):
        if excess == 0 or (attempt - gained) * _PATIENCE > tries:
            break
        # Move an item that sticks out, or one near it, to another place in the order.
        random = _next(random)
        item = random % count
        while best[item] + sizes[item] <= goal:
            item = (item + 1) % count
        beside = item
        for hop in range(1 + (random >> 12) % 4):
            random = _next(random)
            if bounds[beside + 1] > bounds[beside]:
                item = beside if hop else item
                beside = constraints[bounds[beside] + random % (bounds[beside + 1] - bounds[beside]), 0]
        random = _next(random)
        _reorder(order, trial, item, beside, (random >> 8) % 4)
        tried = _first_fit(sizes, alignments, bounds, constraints, trial, addresses, taken, goal)
        if tried <= excess:
            gained, excess = attempt if tried < excess else gained, tried
            for index in range(count):
                order[index], best[index] = trial[index], addresses[index]


@compiled
def _next(random: int) -> int:
    """The next number of Park and Miller's generator, which gives the same addresses on every machine."""
    return random * 48271 % 2147483647


@compiled
def _reorder(order: Array, trial: Array, item: int, beside: int, where: int) -> None:
    """Copy `order` to `trial`, with `item` first (0), last (1), before `beside` (2) or after it (3)."""
    filled = 0
    if where == 0:
        trial[0], filled = item, 1
    for other in order:
        if other == beside and where == 2:
            trial[filled], filled = item, filled + 1
        if other != item:
            trial[filled], filled = other, filled + 1
        if other == beside and where == 3:
            trial[filled], filled = item, filled + 1
    if where == 1:
        trial[filled] = item


@compiled
def _first_fit(
    sizes: Array,
    alignments: Array,
    bounds: Array,
    constraints: Array,
    order: Array,
    addresses: Array,
    taken: Array,
    goal: int,
) -> int:
    """Give each item in turn the lowest address allowed, and return how badly they stick out above `goal`."""
    for item in order:
        addresses[item] = -1
    worst = total = 0
    for item in order:
        count = 0
        for entry in range(bounds[item], bounds[item + 1]):
            other = addresses[constraints[entry, 0]]
            if other >= 0:
                slot, low = count, other + constraints[entry, 1]
                while slot and taken[slot - 1, 0] > low:
                    taken[slot, 0], taken[slot, 1] = taken[slot - 1, 0], taken[slot - 1, 1]
                    slot -= 1
                taken[slot, 0], taken[slot, 1] = low, other + constraints[entry, 2]
                count += 1
        address, unit = 0, alignments[item]
        for slot in range(count):
            if taken[slot, 0] < address < taken[slot, 1]:
                address = (taken[slot, 1] + unit - 1) // unit * unit
        addresses[item] = address
        over = max(address + sizes[item] - goal, 0)
        worst, total = max(worst, over), total + over
    return 8 * worst + total  # the worst sets the top; the total rewards a step that does not yet lower it
