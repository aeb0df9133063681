"""Cutting the timeline into groups, by dynamic programming."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate

from codegen.schedule.buffering import Buffering
from codegen.schedule.groups import LONGEST_CASCADE, Group, Groups
from codegen.scheduled import Buffer, Storage
from simulator.isa.ops import CACHE_REGION

_RATES_TRIED = 3  # of those that fit, for one stretch of steps


def least_memory(groups: Groups) -> int:
    """The lowest peak that any grouping has."""
    peaks = [0]
    for single in groups.singles:
        peaks.append(max(peaks[-1], single.memory))
    floor = 0
    for stop, single in enumerate(groups.singles, 1):
        options = [single, *groups.striped(stop)]
        floor = peaks[stop] = min(max(peaks[group.start], group.memory) for group in options)
    return max(floor, groups.live[0] if not groups.singles else 0)


def fastest(
    groups: Groups, buffering: Buffering, target: int, budget: int
) -> tuple[float, list[Group]] | None:
    """The grouping whose feature maps stay within `target`. Weights may use the rest of `budget`."""
    best: list[tuple[float, Group | None]] = [(0.0, None)]
    pressed = list(accumulate(_pressed(groups, buffering, target, budget), initial=0))
    for stop, single in enumerate(groups.singles, 1):
        best.append((math.inf, None))
        tried: Counter[int] = Counter()
        near = pressed[stop] > pressed[max(stop - LONGEST_CASCADE, 0)]
        for group in [single, *(groups.striped(stop) if near else ())]:
            so_far = best[group.start][0]
            if group.memory > target or so_far >= best[stop][0] or tried[group.start] > _RATES_TRIED:
                continue
            if group.cascade and pressed[stop] == pressed[group.start]:
                continue
            tried[group.start] += 1
            cycles = so_far + buffering.group_cycles(group, _storages(groups, group), budget - group.memory)
            if cycles < best[stop][0]:
                best[stop] = cycles, group
    chosen: list[Group] = []
    last = best[-1][1]
    while last:
        chosen.append(last)
        last = best[last.start][1]
    return (best[-1][0], chosen[::-1]) if math.isfinite(best[-1][0]) else None


def _storages(groups: Groups, group: Group) -> Callable[[Buffer], Storage]:
    return lambda buffer: group.storage(buffer, groups.homes)


def _pressed(groups: Groups, buffering: Buffering, target: int, budget: int) -> Iterator[bool]:
    """Stripes cost time, so they are considered only around steps that lack room or use slow memory."""
    for single, step in zip(groups.singles, groups.timeline.steps, strict=True):
        if step is None:
            yield False
            continue
        result = step.output.buffer
        spilled = groups.homes.sram_region == CACHE_REGION and not groups.sizes[result] and not result.shared
        yield spilled or single.memory > min(target, budget - buffering.wanted(step))
