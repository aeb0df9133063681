"""Packing, against its constraints and against trying every order."""

import random
from itertools import combinations, permutations

from macloom_codegen.schedule.memory.lineages import pack_lineages
from macloom_codegen.schedule.memory.packing import Problem, pack


def random_items(seed, count):
    """Sizes, the pairs that are alive at once, and the most bytes that are alive at once."""
    rng = random.Random(seed)
    sizes = [rng.randint(1, 9) for _ in range(count)]
    lives = [range(start := rng.randrange(count), start + rng.randint(1, 4)) for _ in sizes]
    pairs = [(i, j) for i, j in permutations(range(count), 2) if set(lives[i]) & set(lives[j])]
    peak = max(
        sum(size for size, life in zip(sizes, lives, strict=True) if time in life) for time in range(count)
    )
    return sizes, pairs, peak


def in_order(sizes, forbidden):
    return Problem(sizes, forbidden, [list(range(len(sizes)))], [1] * len(sizes))


def packed(sizes, pairs, goal):
    forbidden = [[(j, -size, sizes[j]) for i, j in pairs if i == item] for item, size in enumerate(sizes)]
    return pack(in_order(sizes, forbidden), goal)


def top(sizes, addresses):
    return max(address + size for address, size in zip(addresses, sizes, strict=True))


def lowest_top(sizes, pairs):
    """The optimum: stacking items in the order of their addresses in a packing gives one no higher."""

    def stacked(order):
        ends = {}
        for item in order:
            ends[item] = sizes[item] + max(
                (end for other, end in ends.items() if (item, other) in pairs), default=0
            )
        return max(ends.values())

    return min(map(stacked, permutations(range(len(sizes)))))


def test_items_that_are_alive_at_once_never_share_a_byte():
    for seed in range(40):
        sizes, pairs, peak = random_items(seed, 30)
        addresses = packed(sizes, pairs, peak)
        taken = [set(range(address, address + size)) for address, size in zip(addresses, sizes, strict=True)]
        assert min(addresses) >= 0
        assert not any(taken[i] & taken[j] for i, j in pairs)


def test_a_few_items_are_packed_as_low_as_is_possible():
    for seed in range(40):
        sizes, pairs, peak = random_items(seed, 6)
        assert top(sizes, packed(sizes, pairs, peak)) == lowest_top(sizes, set(pairs))


def test_any_forbidden_distances_are_avoided():
    for seed in range(40):
        rng, forbidden = random.Random(seed), [[] for _ in range(8)]
        for i, j in rng.choices(list(combinations(range(8), 2)), k=20):
            low = rng.randint(-9, 3)
            high = low + rng.randint(1, 12)
            forbidden[i].append((j, low, high))
            forbidden[j].append((i, -high, -low))
        problem, overlapping = in_order([4] * 8, forbidden), [(i, rng.randrange(i)) for i in (2, 3, 6)]
        for addresses in (pack(problem, 8), pack_lineages(problem, overlapping, 8)):
            for i, entries in enumerate(forbidden):
                assert not any(low < addresses[i] - addresses[j] < high for j, low, high in entries)


def test_lineages_that_run_side_by_side_each_get_room_to_drift():
    """Four lineages take turns, and each result must lie at least 2 bytes from its source of 100."""
    lanes, count = 4, 80
    forbidden = [[] for _ in range(count)]
    for i, j in permutations(range(count), 2):
        if abs(i - j) <= lanes:
            reach = 2 if abs(i - j) == lanes else 100
            forbidden[i].append((j, -reach, reach))
    problem = in_order([100] * count, forbidden)
    addresses = pack_lineages(problem, [(item, item - lanes) for item in range(lanes, count)], 402)
    assert problem.top(addresses) == lanes * 102
