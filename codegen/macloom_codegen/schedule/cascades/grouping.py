"""The choice of the groups that a timeline is cut into, by dynamic programming."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, islice
from typing import NamedTuple

from macloom_codegen.emit.scheduled import Step, Storage
from macloom_codegen.schedule.cascades.cascade import Cascade
from macloom_codegen.schedule.cascades.groups import Group, PossibleGroups
from macloom_codegen.schedule.costs.buffering import Buffering, StripedCost

_RATES_TRIED = 2  # the tallest that fit, for one stretch of steps
_THIN_RATES = 2  # the second is for upscaling, whose stripes must be even
_SHORTAGE = 0.1  # of a step's cycles: stripes cannot make up for less than this by giving its weights room


def least_memory(possible: PossibleGroups) -> int:
    """The lowest peak that any grouping with thin stripes has.

    A group's memory does not depend on how the rest is grouped. So the lowest peak up to a position is the
    least, over the groups that end there, of the larger of its memory and the lowest peak up to its start.
    """
    peaks = [0]
    resizes = any(
        step.arithmetic.window.upscale or step.arithmetic.window.ratios
        for step in possible.timeline.steps
        if step
    )
    for stop, single in enumerate(possible.singles, 1):
        options = chain([single], *islice(possible.striped(stop), _THIN_RATES if resizes else 1))
        peaks.append(min(max(peaks[group.start], group.memory) for group in options))
    return peaks[-1] if possible.singles else possible.live[0]


class Grouping(NamedTuple):
    """Groups that cover a timeline in order, and their estimated cycles."""

    groups: list[Group]
    cycles: float


class Grouper:
    """A search for fast groupings among one set of possible groups, which remembers its estimates."""

    def __init__(self, possible: PossibleGroups, buffering: Buffering) -> None:
        self.possible, self._timeline, self._buffering = possible, possible.timeline, buffering
        self._suffixes: dict[Cascade, list[dict[int, StripedCost]]] = defaultdict(lambda: [{}])

    def fastest(self, limit: int, budget: int, thorough: bool = False) -> Grouping | None:
        """The fastest grouping whose feature maps stay within `limit`. Weights may use the rest of `budget`.

        It is a shortest path, with positions as nodes and groups as edges. Stripes cost time, so a cascade is
        tried only if one of its steps lacks room, and reaches past those only to where less must be kept.
        A `thorough` search lets it end anywhere, and so fails only below the `least_memory`.
        """
        best: list[tuple[float, Group | None]] = [(0.0, None)]  # up to each position: cycles, and last group
        lacks, crossing = list(self.lacks_room(limit, budget)), self.possible.crossing()
        lacking = list(accumulate(lacks, initial=0))  # steps, before each position
        may_stop, may_start = _ends(lacks, crossing), _ends(lacks[::-1], crossing[::-1])[::-1]
        if thorough:
            may_stop = may_start = [True] * len(may_stop)
        for stop, single in enumerate(self.possible.singles, 1):
            best.append((math.inf, None))
            fitting: list[Group] = []
            for index, groups in enumerate(self.possible.striped(stop) if may_stop[stop] else ()):
                useful = [
                    group
                    for group in groups
                    if group.memory <= limit
                    and may_start[group.start]
                    and lacking[group.start] < lacking[stop]
                ]
                if not useful and index >= _THIN_RATES - 1:  # taller stripes need yet more
                    break
                fitting[:0] = useful
            tried: Counter[int] = Counter()
            for group in [single, *fitting]:
                so_far = best[group.start][0]
                if group.memory > limit or so_far >= best[stop][0] or tried[group.start] == _RATES_TRIED:
                    continue
                tried[group.start] += 1
                cycles = so_far + self._cycles(group, budget - group.memory)
                if cycles < best[stop][0]:
                    best[stop] = cycles, group
        chosen: list[Group] = []
        cycles, last = best[-1]
        while last:
            chosen.append(last)
            _, last = best[last.start]
        return Grouping(chosen[::-1], cycles) if math.isfinite(cycles) else None

    @cached_property
    def unstriped(self) -> Grouping:
        """The grouping in which every step runs whole, with its cycles if there is room for all weights."""
        singles = self.possible.singles
        steps = ((step, single) for step, single in zip(self._timeline.steps, singles, strict=True) if step)
        cycles = (self._buffering.loaded_cycles(step, self._storages(step, single)) for step, single in steps)
        return Grouping(singles, math.fsum(cycles))  # which is the same for every order of the steps

    def lacks_room(self, limit: int, budget: int) -> Iterator[bool]:
        """For each position, whether its step, run whole, is short of SRAM for operands or weights."""
        uses_cache = self.possible.placement.uses_cache
        for single, step in zip(self.possible.singles, self._timeline.steps, strict=True):
            if step is None:
                yield False
                continue
            result = step.output.buffer
            spilled = uses_cache and not result.shared and not self.possible.sizes[result]
            yield (
                spilled
                or single.memory > limit
                or self._buffering.shortage(step, self._storages(step, single), budget - single.memory)
                > _SHORTAGE
            )

    def _cycles(self, group: Group, room: int) -> float:
        if group.cascade:
            return self._buffering.residency(self._striped(group.cascade, group.start).values(), room).cycles
        step = self._timeline.steps[group.start]
        return self._buffering.whole_cycles(step, self._storages(step, group), room) if step else 0.0

    def _striped(self, cascade: Cascade, start: int) -> dict[int, StripedCost]:
        """The cost at each position of a cascade's steps from `start` on.

        A step taken in at the front changes only the users of its result, which may become a ring.
        """
        suffixes = self._suffixes[cascade]
        while len(suffixes) <= cascade.stop - start:
            group = Group(cascade.stop - len(suffixes), cascade.stop, 0, cascade)
            result, changed = self._timeline.step(group.start).output.buffer, [group.start]
            if group.ring(result):
                changed = self._timeline.writers[result] + self._timeline.readers[result]
            suffixes.append(suffixes[-1].copy())
            for position in changed:
                step, rows = self._timeline.step(position), cascade.paces[position].rate
                suffixes[-1][position] = self._buffering.striped(step, self._storages(step, group), rows)
        return suffixes[cascade.stop - start]

    def _storages(self, step: Step, group: Group) -> tuple[Storage, ...]:
        return tuple(group.storage(access.buffer, self.possible.placement) for access in step.accesses)


def _ends(lacks: Sequence[bool], crossing: Sequence[int]) -> list[bool]:
    """Whether a cascade that comes from earlier positions may usefully end at each position.

    It may just after a step that lacks room. Further on it may only where fewer bytes cross than at any
    earlier end, since what crosses must be kept whole beside the cascade's rings.
    """
    ends, fewest = [False], 0
    for is_lacking, crossed in zip(lacks, crossing[1:], strict=False):
        ends.append(is_lacking or crossed < fewest)
        fewest = crossed if ends[-1] else fewest
    return ends
