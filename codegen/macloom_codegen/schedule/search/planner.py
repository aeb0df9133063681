"""The search for memory plans, over orders, placements and groupings, by estimates alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from macloom_codegen.schedule.cascades.grouping import Grouper, Grouping, least_memory
from macloom_codegen.schedule.cascades.groups import Cascades, PossibleGroups
from macloom_codegen.schedule.cascades.placement import BufferPlacement
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.buffering import Buffering
from macloom_codegen.schedule.memory.layouts import choose_layouts, unpadded_layouts
from macloom_codegen.schedule.memory.piecewise import Piecewise
from macloom_codegen.schedule.memory.plan import MemoryPlan, allocate
from macloom_codegen.schedule.network.order import lean_timelines, timelines
from macloom_codegen.schedule.network.steps import Network
from macloom_codegen.schedule.network.timeline import Timeline
from macloom_simulator.isa.ops import CACHE_REGION

_ALL_IN_ARENA = BufferPlacement()

_FEATURE_MAP_SHARES = (1.0, 0.8)  # of a budget; the rest is for weights
_CACHED_SHARES = (1 << 20, 1.0, 0.6, 0.3, 0.1, 0.0)  # of a cache: the largest buffer that is kept whole in it
_SLACKS = (1.0, 1.02, 1.05, 1.1, 1.2)  # times the least memory, since looser plans may pack better
_MOST_PLANS = 2
_WORST_ESTIMATE_KEPT = 1.15  # times the best estimate
_FITTING_ATTEMPTS = 3


class _Candidate(NamedTuple):
    """A grouping that has no layouts or addresses yet, and the limit that it was made for."""

    grouper: Grouper
    grouping: Grouping
    limit: int


def host_plan(network: Network) -> MemoryPlan:
    """The plan of a network that has no steps, so that only addresses are left to choose."""
    timeline = timelines(network)[0]
    singles = PossibleGroups(Cascades(timeline), _ALL_IN_ARENA).singles
    storages = {buffer: _ALL_IN_ARENA.whole(buffer) for buffer in timeline.first}
    return allocate(timeline, _ALL_IN_ARENA, singles, storages)


class Planner:
    """Makes memory plans for one network, and remembers its work from one budget to the next."""

    def __init__(
        self,
        network: Network,
        has_cache: bool,
        blocks: BlockSearch,
        bufferings: Mapping[int, Buffering],
        progress: Callable[[str], None],
    ) -> None:
        self._has_cache, self._progress = has_cache, progress
        self._blocks, self._bufferings = blocks, bufferings
        self._network, self._timelines = network, timelines(network)
        self._cascades = cache(Cascades)
        self._groupers: dict[tuple[Timeline, BufferPlacement], Grouper] = {}
        self._plain: MemoryPlan | None = None
        self._smallest: MemoryPlan | None = None

    @cached_property
    def _lean(self) -> list[Timeline]:
        return lean_timelines(self._network)

    @cached_property
    def _pieces(self) -> list[Piecewise]:
        return [Piecewise(self._grouper(each, _ALL_IN_ARENA).possible) for each in self._timelines]

    @cached_property
    def plain_sram(self) -> int:
        """The SRAM of the plain plan, found without the slow search for its layouts."""
        timeline = self._timelines[0]
        singles = self._grouper(timeline, _ALL_IN_ARENA).possible.singles
        storages = unpadded_layouts(timeline, _ALL_IN_ARENA, singles, self._blocks)
        return allocate(timeline, _ALL_IN_ARENA, singles, storages).sram

    def plain(self) -> MemoryPlan:
        """The plan with no stripes and no padding, and with every buffer in the arena."""
        if self._plain is None:
            grouper = self._grouper(self._timelines[0], _ALL_IN_ARENA)
            self._plain = self._plan(_Candidate(grouper, Grouping(grouper.possible.singles, 0), 0))
        return self._plain

    def smallest(self) -> MemoryPlan:
        """The plan with the smallest arena that is found, which may be the plain one. It uses no cache."""
        if self._smallest is None:
            found = self._find_smallest()
            best = found if found and found.sram <= self.plain_sram else self.plain()
            smaller = self._piecewise(best.sram - 1, attrgetter("least"))
            self._smallest = smaller[0] if smaller else best
        return self._smallest

    def promising(self, budget: int, shares: tuple[float, ...] = _FEATURE_MAP_SHARES) -> list[MemoryPlan]:
        """A few plans that fit in `budget`, the likeliest first. Feature maps get `shares` of it in turn.

        The leaner steps are slower, so they are tried only if nothing else fits.
        """
        plans = self._likeliest(self._candidates(self._timelines, budget, shares), budget)
        plans += [] if self._has_cache else self._piecewise(budget, self._unstriped_cycles)
        return plans or self._likeliest(self._candidates(self._lean, budget, shares), budget)

    def modest(self, budget: int) -> list[MemoryPlan]:
        """Up to three plans, and usually one, with stripes only where feature maps would not fit.

        They are quick to find. Where the SRAM is a cache there is no such short way, and these are the
        `promising` plans.
        """
        if self._has_cache:
            return self.promising(budget)
        groupers = (self._grouper(timeline, _ALL_IN_ARENA) for timeline in self._timelines)
        candidates = (
            _Candidate(each, each.unstriped, budget)
            if each.possible.peak <= budget
            else _candidate(each, budget, budget)
            for each in groupers
        )
        likeliest = self._likeliest(filter(None, candidates), budget, most=1)
        return likeliest + self._piecewise(budget, self._unstriped_cycles)

    def _piecewise(self, budget: int, cost: Callable[[Piecewise], float]) -> list[MemoryPlan]:
        """The plan of least `cost` that fits only because buffers share their unused pieces, if there is one.

        Groupings miss these: they count each buffer as whole, and a cascade works on all its pieces at once.
        """
        likely = (each for each in self._pieces if budget < each.possible.peak and each.least <= budget)
        return list(islice((each.plan for each in sorted(likely, key=cost) if each.plan.sram <= budget), 1))

    def _unstriped_cycles(self, pieces: Piecewise) -> float:
        return self._grouper(pieces.possible.timeline, _ALL_IN_ARENA).unstriped.cycles

    def _likeliest(
        self, found: Iterable[_Candidate], budget: int, most: int = _MOST_PLANS
    ) -> list[MemoryPlan]:
        """The plans of the few candidates with the best estimates, and one without stripes if it fits."""
        candidates = sorted(found, key=lambda each: each.grouping.cycles)
        plans: list[MemoryPlan] = []
        seen = set()
        for candidate in candidates:
            is_far_behind = candidate.grouping.cycles > candidates[0].grouping.cycles * _WORST_ESTIMATE_KEPT
            if len(plans) == most or (plans and is_far_behind):
                break
            cuts = tuple((group.stop, group.cascade) for group in candidate.grouping.groups)
            if (candidate.grouper, cuts) not in seen and (plan := self._fitted(candidate, budget)):
                seen.add((candidate.grouper, cuts))
                plans.append(plan)
        if all(any(group.cascade for group in plan.groups) for plan in plans):
            plans += self._unstriped([candidate.grouper for candidate in candidates], budget)
        return plans

    def _unstriped(self, groupers: list[Grouper], budget: int) -> list[MemoryPlan]:
        """The first plan without stripes that fits. Estimates miss early loads, so they underrate it."""
        for grouper in dict.fromkeys(groupers):
            if grouper.possible.peak <= budget:
                plan = self._plan(_Candidate(grouper, Grouping(grouper.possible.singles, 0), budget))
                if plan.sram <= budget:
                    return [plan]
        return []

    def _find_smallest(self) -> MemoryPlan | None:
        self._progress("finding the least memory")
        groupers = [self._grouper(timeline, _ALL_IN_ARENA) for timeline in self._timelines + self._lean]
        floors = [least_memory(grouper.possible) for grouper in groupers]
        best: MemoryPlan | None = None
        limits = [(int(floor * slack), index) for index, floor in enumerate(floors) for slack in _SLACKS]
        for limit, index in sorted(limits):
            if best and best.sram <= limit:
                break
            candidate = _candidate(groupers[index], limit, limit) or _candidate(
                groupers[index], limit, limit, thorough=True
            )
            plan = candidate and self._plan(candidate, piecewise=True)
            if plan and (best is None or plan.sram < best.sram):
                best = plan
        return best

    def _candidates(
        self, among: list[Timeline], budget: int, shares: tuple[float, ...]
    ) -> Iterator[_Candidate]:
        for timeline in among:
            for placement in self._placements(timeline, budget):
                grouper = self._grouper(timeline, placement)
                for share in shares:
                    candidate = _candidate(grouper, int(budget * share), budget)
                    if candidate is None:
                        break
                    yield candidate
                if not any(grouper.lacks_room(budget, budget)):  # nothing gains by leaving the cache
                    break

    def _placements(self, timeline: Timeline, budget: int) -> list[BufferPlacement]:
        """The placements that are worth trying, with the one that caches most first."""
        if not self._has_cache:
            return [_ALL_IN_ARENA]
        sizes = [buffer.size for buffer in timeline.first if not buffer.shared]
        limits = [budget * share for share in _CACHED_SHARES]
        largest = {max((size for size in sizes if size <= limit), default=0) for limit in limits}
        return [BufferPlacement(CACHE_REGION, size) for size in sorted(largest, reverse=True)]

    def _grouper(self, timeline: Timeline, placement: BufferPlacement) -> Grouper:
        if (timeline, placement) not in self._groupers:
            possible = PossibleGroups(self._cascades(timeline), placement)
            self._groupers[timeline, placement] = Grouper(possible, self._bufferings[placement.sram_region])
        return self._groupers[timeline, placement]

    def _plan(self, candidate: _Candidate, piecewise: bool = False) -> MemoryPlan:
        possible, groups = candidate.grouper.possible, candidate.grouping.groups
        storages = choose_layouts(
            possible.timeline, possible.placement, groups, self._blocks, candidate.limit
        )
        return allocate(possible.timeline, possible.placement, groups, storages, piecewise)

    def _fitted(self, first: _Candidate, budget: int) -> MemoryPlan | None:
        """The plan of a candidate, or of a tighter one, that fits in `budget`.

        Addresses may span more than the live bytes. Then the limit falls by a growing part of the excess.
        """
        candidate: _Candidate | None = first
        for attempt in range(1, _FITTING_ATTEMPTS + 1):
            if candidate is None:
                break
            plan = self._plan(candidate)
            if plan.sram <= budget:
                return plan
            limit = min(candidate.limit, plan.peak) - (plan.sram - budget) * attempt // 2
            candidate = _candidate(first.grouper, limit, budget)
        return None


def _candidate(grouper: Grouper, limit: int, budget: int, thorough: bool = False) -> _Candidate | None:
    grouping = grouper.fastest(limit, budget, thorough)
    return grouping and _Candidate(grouper, grouping, limit)
