"""A packing that moves each lineage as one: items that take over each other's memory, one after another.

Each result of a lineage lies a small gap from its source, so the lineage drifts. First fit, item by item,
leaves it no room for that, and one item too many then goes on top of all the rest.
"""

import sys

from macloom_codegen.schedule.memory.packing import Problem, pack


def pack_lineages(problem: Problem, overlapping: list[tuple[int, int]], goal: int) -> list[int]:
    """An address for each item, where the distances within each lineage are settled first.

    The items are in order of time, and so are the pairs in `overlapping`, which are a result and its source.
    """
    sizes, forbidden, orders, alignments = problem
    founders = list(range(len(sizes)))
    for result, source in overlapping:
        founders[result] = founders[source]
    numbers = {founder: number for number, founder in enumerate(dict.fromkeys(founders))}
    lineage, count = [numbers[founder] for founder in founders], len(numbers)
    inner = [
        [each for each in entries if lineage[each[0]] == own]
        for entries, own in zip(forbidden, lineage, strict=True)
    ]
    offsets = pack(Problem(sizes, inner, [list(range(len(sizes)))], alignments), sys.maxsize)
    outer = Problem(  # whose items are the lineages
        [0] * count,
        [[] for _ in range(count)],
        [list(dict.fromkeys(lineage[item] for item in order)) for order in orders],
        [1] * count,
    )
    for item, own in enumerate(lineage):
        outer.sizes[own] = max(outer.sizes[own], offsets[item] + sizes[item])
        outer.alignments[own] = max(outer.alignments[own], alignments[item])
        for other, low, high in forbidden[item]:
            if lineage[other] != own:
                shift = offsets[other] - offsets[item]
                outer.forbidden[own].append((lineage[other], low + shift, high + shift))
    starts = pack(outer, goal)
    return [starts[own] + offset for own, offset in zip(lineage, offsets, strict=True)]
