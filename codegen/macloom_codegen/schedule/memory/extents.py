"""The bytes of a buffer that are in use at each position, where steps fill it or use it up piece by piece.

An LSTM reads one row of its input and writes one row of its output in each time step. Both are alive
throughout, but the output can grow into the rows that the input is finished with.
"""

from collections.abc import Iterable, Mapping
from itertools import accumulate

from macloom_codegen.emit.scheduled import ALIGNMENT, Access, Arrangement, Buffer, Storage
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.network.timeline import Timeline

Extents = Mapping[Buffer, Mapping[int, range]]  # offsets, by position; a buffer that is not listed is whole


def extents_of(
    timeline: Timeline, groups: list[Group], storages: Mapping[Buffer, Storage], region: int
) -> Extents:
    """The extents of a region's dense buffers that several steps write or read, unless always whole."""
    found = {
        buffer: _extents(timeline, groups, buffer)
        for buffer, storage in storages.items()
        if storage.region == region and storage.arrangement is Arrangement.DENSE and not storage.ring
        if max(len(timeline.writers[buffer]), len(timeline.readers[buffer])) > 1
    }
    return {buffer: at for buffer, at in found.items() if set(at.values()) != {range(buffer.size)}}


def bytes_in_use(group: Group, extents: Extents) -> int:
    """A group's memory, less the parts of buffers that lie outside their extents and could hold another.

    The two buffers of its overlap count as whole, since what they save is taken off already.
    """
    overlapping = (group.overlap.source, group.overlap.result) if group.overlap else ()
    return group.memory - sum(
        (buffer.size - len(at[group.start])) // ALIGNMENT * ALIGNMENT
        for buffer, at in extents.items()
        if group.start in at and buffer not in overlapping
    )


def _extents(timeline: Timeline, groups: list[Group], buffer: Buffer) -> dict[int, range]:
    """For each position of its life, the span of what the group there uses or a later one needs of it.

    The host sees only whole tensors, so what comes from outside a segment, or goes out of it, is whole.
    """
    first, last, whole = timeline.first[buffer], timeline.last[buffer], range(buffer.size)
    during = [group for group in groups if group.start <= last and first < group.stop]
    steps = [[step for step in timeline.steps[group.start : group.stop] if step] for group in during]
    writes = [_hull(_span(step.output) for step in each if step.output.buffer is buffer) for each in steps]
    reads = [_hull(_span(a) for step in each for a in step.inputs if a.buffer is buffer) for each in steps]
    written = accumulate(writes, lambda *both: _hull(both))
    wanted = reversed(list(accumulate(reversed(reads), lambda *both: _hull(both))))
    extents: dict[int, range] = {}
    for group, write, read, past, future in zip(during, writes, reads, written, wanted, strict=True):
        segment = timeline.segments[group.start]
        if buffer in timeline.network.inputs or timeline.segments[first] is not segment or not segment.steps:
            past = whole
        if buffer in timeline.kept or timeline.segments[last] is not segment or not segment.steps:
            future = whole
        held = range(max(past.start, future.start), min(past.stop, future.stop))
        extents |= dict.fromkeys(group.positions, _hull([held, write, read]))
    return extents


def _span(access: Access) -> range:
    """The offsets from the lowest byte of a feature map to its highest."""
    ends = [(length - 1) * stride for length, stride in zip(access.shape, access.strides, strict=True)]
    lowest, highest = sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends)
    return range(access.offset + lowest, access.offset + highest + access.dtype.itemsize)


def _hull(spans: Iterable[range]) -> range:
    """The least span that holds all of these."""
    filled = [span for span in spans if span]
    return (
        range(min(span.start for span in filled), max(span.stop for span in filled)) if filled else range(0)
    )
