"""Addresses for the buffers of one region: their lives and overlaps become a problem of packing."""

from collections.abc import Mapping

from macloom_codegen.emit.scheduled import Buffer
from macloom_codegen.schedule.memory.extents import Extents
from macloom_codegen.schedule.memory.lineages import pack_lineages
from macloom_codegen.schedule.memory.packing import Problem, pack

Distances = list[tuple[int, int]]  # open intervals that one address minus another may not lie in
Overlaps = Mapping[tuple[Buffer, Buffer], Distances]  # for each result and source that may share memory

_WELL_PACKED = 1.02  # times the goal; only a higher packing is tried again by lineages


def addresses_of(
    sizes: Mapping[Buffer, int],
    lives: Mapping[Buffer, range],
    overlaps: Overlaps,
    extents: Extents,
    goal: int,
) -> dict[Buffer, int]:
    """An address for each buffer. Any two that are held at once keep clear, or overlap as allowed."""

    def extent(buffer: Buffer, position: int) -> range:
        return extents[buffer][position] if buffer in extents else range(sizes[buffer])

    def distances(new: Buffer, old: Buffer) -> Distances:
        if (new, old) in overlaps:
            return overlaps[new, old]
        if (old, new) in overlaps:
            return [(-high, -low) for low, high in overlaps[old, new]]
        if new not in extents and old not in extents:
            return [(-sizes[new], sizes[old])]
        together = range(lives[new].start, min(lives[new].stop, lives[old].stop))
        pairs = [(extent(new, position), extent(old, position)) for position in together]
        return [(min(b.start - a.stop for a, b in pairs), max(b.stop - a.start for a, b in pairs))]

    buffers = sorted(sizes, key=lambda buffer: lives[buffer].start)
    item = {buffer: index for index, buffer in enumerate(buffers)}
    forbidden: list[list[tuple[int, int, int]]] = [[] for _ in buffers]
    alive: list[Buffer] = []
    for new in buffers:
        alive = [old for old in alive if lives[old].stop > lives[new].start]
        for old in alive:
            for low, high in distances(new, old):
                forbidden[item[new]].append((item[old], low, high))
                forbidden[item[old]].append((item[new], -high, -low))
        alive.append(new)

    by_size = sorted(buffers, key=lambda buffer: -sizes[buffer])
    by_area = sorted(buffers, key=lambda buffer: -sizes[buffer] * len(lives[buffer]))
    orders = [[item[buffer] for buffer in order] for order in (by_size, by_area, buffers)]
    problem = Problem([sizes[b] for b in buffers], forbidden, orders, [b.alignment for b in buffers])
    addresses = pack(problem, goal)
    overlapping = [(item[result], item[source]) for result, source in overlaps if result in item]
    if overlapping and problem.top(addresses) > goal * _WELL_PACKED:
        addresses = min(addresses, pack_lineages(problem, overlapping, goal), key=problem.top)
    return dict(zip(buffers, addresses, strict=True))
