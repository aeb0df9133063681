"""Orders of the steps that keep fewer bytes alive."""

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from macloom_codegen.emit.scheduled import Buffer, Step
from macloom_codegen.schedule.network.steps import Network
from macloom_codegen.schedule.network.timeline import Timeline

_BEAM = 8  # prefixes kept at each length
_BRANCHES = 6  # of the ready steps, only the earliest are tried
_WORTHWHILE = 0.98  # an order with no lower peak is kept only if its area is below this share


def timelines(network: Network) -> list[Timeline]:
    """The good orders of the network's own steps, and then those of its faster steps if it has any."""
    found = _orders(network, [segment.steps or [] for segment in network.segments])
    if any(segment.faster for segment in network.segments):
        found += _orders(network, [segment.faster or segment.steps or [] for segment in network.segments])
    return found


def lean_timelines(network: Network) -> list[Timeline]:
    """The good orders of the network's leaner steps, if it has any."""
    if not any(segment.leaner for segment in network.segments):
        return []
    return _orders(network, [segment.leaner or segment.steps or [] for segment in network.segments])


def _orders(network: Network, segments: list[list[Step]]) -> list[Timeline]:
    """The source's order, and others that keep clearly less memory alive. The lowest peak comes first."""
    source = Timeline(network, segments)
    found = {_pressure(source): source}
    for reorder in (_depth_first, _lowest_peak):
        timeline = Timeline(network, [reorder(steps) for steps in segments])
        peak, area = pressure = _pressure(timeline)
        if all(peak < other_peak or area < other_area * _WORTHWHILE for other_peak, other_area in found):
            found[pressure] = timeline
    return [found[pressure] for pressure in sorted(found)]


def _pressure(timeline: Timeline) -> tuple[int, int]:
    """The peak of the live bytes, and their area: a sum of squares, so that high values count most."""
    live = timeline.live(lambda buffer: buffer.size)
    return max(live), sum(size * size for size in live)


def _predecessors(steps: list[Step]) -> list[list[int]]:
    """For each step, the indices of those that must run before it.

    Only a variable is ever overwritten, so only its writers wait for readers.
    """
    readers: dict[Buffer, list[int]] = defaultdict(list)
    writers: dict[Buffer, list[int]] = defaultdict(list)
    before = []
    for index, step in enumerate(steps):
        output = step.output.buffer
        needs = [writer for access in step.inputs for writer in writers[access.buffer]]
        before.append(sorted({*needs, *(readers[output] if output.tensor.is_variable else ())}))
        writers[output].append(index)
        for access in step.inputs:
            readers[access.buffer].append(index)
    return before


def _depth_first(steps: list[Step]) -> list[Step]:
    """The order that finishes each branch before the next begins, which also suits cascades."""
    before = _predecessors(steps)
    needed = {index for needs in before for index in needs}
    done: dict[int, None] = {}
    stack = [(index, False) for index in reversed(range(len(steps))) if index not in needed]
    while stack:
        index, ready = stack.pop()
        if ready:
            done[index] = None
        elif index not in done:
            stack += [(index, True), *((need, False) for need in reversed(before[index]))]
    return [steps[index] for index in done]


class _Prefix(NamedTuple):
    """The beginning of an order, with the bytes that it keeps alive at most and at its end."""

    peak: int
    live: int
    done: int  # a bit for each step
    ready: tuple[int, ...]
    path: "tuple[int, _Prefix] | None"  # its last step, and the prefix before that


def _lowest_peak(steps: list[Step]) -> list[Step]:
    """An order with a low peak, by a beam search over its prefixes."""
    before = _predecessors(steps)
    needs = [sum(1 << need for need in earlier) for earlier in before]
    after: list[list[int]] = [[] for _ in steps]
    users: dict[Buffer, int] = defaultdict(int)
    for index, step in enumerate(steps):
        for need in before[index]:
            after[need].append(index)
        for access in step.accesses:
            users[access.buffer] |= 1 << index
    results = {step.output.buffer for step in steps if step.output.buffer.shared}

    def extended(prefix: _Prefix) -> Iterator[_Prefix]:
        for index in prefix.ready[:_BRANCHES]:
            step, done = steps[index], prefix.done | (1 << index)
            live = prefix.live + (0 if users[step.output.buffer] & prefix.done else step.output.buffer.size)
            read = {access.buffer for access in step.inputs if not access.buffer.tensor.is_constant} - results
            freed = sum(buffer.size for buffer in read if not users[buffer] & ~done)
            ready = [other for other in prefix.ready if other != index]
            ready += [other for other in after[index] if not needs[other] & ~done]
            yield _Prefix(max(prefix.peak, live), live - freed, done, tuple(sorted(ready)), (index, prefix))

    beam = [_Prefix(0, 0, 0, tuple(index for index, need in enumerate(needs) if not need), None)]
    for _ in steps:
        best: dict[int, _Prefix] = {}
        for prefix in sorted(
            (new for old in beam for new in extended(old)), key=attrgetter("peak", "live", "done")
        ):
            best.setdefault(prefix.done, prefix)
        beam = list(best.values())[:_BEAM]
    order, path = [], beam[0].path
    while path:
        index, earlier = path
        order.append(steps[index])
        path = earlier.path
    return order[::-1]
