"""The best schedule within the user's budget and the sizes of the memories, or why there is none."""

from dataclasses import replace
from typing import NamedTuple

from macloom_codegen.schedule.memory.plan import MemoryPlan
from macloom_codegen.schedule.network.steps import Network
from macloom_codegen.schedule.search import ladder
from macloom_codegen.schedule.search.planner import host_plan
from macloom_codegen.schedule.search.schedules import Schedule, measured
from macloom_codegen.schedule.search.search import Progress, Search
from macloom_codegen.targets.target import Target
from macloom_simulator.config.description import Config
from macloom_simulator.config.memories import MemoryNeeds
from macloom_simulator.isa.payload import COP1_HEADER_BYTES
from macloom_simulator.support.errors import CheckFailed
from macloom_simulator.support.pareto import pareto_front

_ATTEMPTS = 4  # at leaving room for constants that share the SRAM
_PARETO_POINTS = 10


class ParetoPoint(NamedTuple):
    """The SRAM and the cycles of a schedule, with the goal and the budget that give it."""

    sram: int
    cycles: int
    optimise: str = "speed"
    budget: int | None = None


class Scheduler:
    """The schedules of one network on one NPU. `target` is None where there is no NPU."""

    def __init__(
        self, network: Network, config: Config, target: Target | None, progress: Progress | None = None
    ) -> None:
        self._network, self._config = network, config
        self._search = (
            Search(network, config, target, progress or _ignore) if target and network.steps else None
        )

    def best(self, optimise: str = "speed", sram: int | None = None) -> Schedule:
        """The best schedule that is found for a goal, "balanced", "speed" or "size", within `sram` bytes.

        Raises CheckFailed if no schedule fits the budget or the memories.
        """
        if self._search:
            return _best_within(self._search, self._config, optimise, sram)
        only = measured(host_plan(self._network), {}, self._config.placement)
        _require_budget(only.plan, None if self._config.placement.has_cache else sram)
        _require_room(only, self._config)
        return only

    def front(self) -> list[ParetoPoint]:
        """The schedules that no other beats in both SRAM and cycles, the smallest first.

        They are picked from the smallest, the fastest, and the fastest within budgets that rise geometrically
        from one to the other.
        """
        search = self._search
        if search is None:
            return [ParetoPoint(self.best().sram, 0)]

        def point(optimise: str, budget: int | None = None) -> ParetoPoint:
            best = self.best(optimise, budget)
            return ParetoPoint(best.sram, search.cycles(best), optimise, budget)

        points = [point("size"), fastest := point("speed")]
        least, intervals = search.least_sram(), _PARETO_POINTS - 1
        start = max(least, fastest.sram // 64, 1)
        spaced = (int(start * (fastest.sram / start) ** (index / intervals)) for index in range(1, intervals))
        budgets = {ladder.rung_below(search, budget) for budget in spaced}
        points += [point("speed", budget) for budget in sorted(budgets) if budget >= least]
        return pareto_front(points, lambda each: (each.sram, each.cycles))


def _ignore(message: str) -> None:
    pass


def _best_within(search: Search, config: Config, optimise: str, sram: int | None) -> Schedule:
    """The best schedule for a goal that also fits the memories, or failing that the smallest if it does."""
    placement, size = config.placement, config.port(config.placement.cache).size

    def best_for(goal: str, budget: int | None) -> Schedule:
        is_tight = goal == "size" or (sram is not None and sram < search.whole_sram())
        if is_tight and not placement.has_cache:
            _require_budget(search.smallest_plan(), sram)
        return (goal != "size" and ladder.fastest(search, budget)) or search.smallest()

    budget = min((limit for limit in (sram, size) if limit is not None), default=None)
    # A budget is there to be used, and so is a cache of known size, which serves nothing else.
    is_modest = size is None or (not placement.has_cache and search.modest_budgets()[0] <= size)
    is_balanced = optimise == "balanced" and sram is None and is_modest
    best = ladder.balanced(search) if is_balanced else best_for(optimise, budget)
    if size is not None and placement.constants == placement.cache:
        # Constants that share the SRAM leave less of it, and a tighter schedule has more commands.
        for _ in range(_ATTEMPTS):
            left = size - _all_needs(best).constants
            if best.sram <= left or left < search.least_sram():
                break
            best = best_for(optimise, left)
    if _all_needs(best).shortfalls(config):
        best = best_for("size", budget)
        _require_room(best, config)
    return best


def _all_needs(found: Schedule) -> MemoryNeeds:
    """The memory that a schedule needs, with its payloads' headers and the host operators' constants."""
    others = len(found.sections) * COP1_HEADER_BYTES + found.plan.timeline.network.host_constants
    return replace(found.needs, constants=found.needs.constants + others)


def _require_budget(plan: MemoryPlan, budget: int | None) -> None:
    """Raise CheckFailed if the smallest plan exceeds a budget."""
    least = plan.sram + plan.timeline.network.state_bytes
    if budget is not None and least > budget:
        raise CheckFailed(
            f"the network does not fit in {budget} bytes: {least - budget} bytes are missing "
            f"at its peak, {_where_it_peaks(plan)}. The smallest budget that works is {least} bytes"
        )


def _require_room(smallest: Schedule, config: Config) -> None:
    """Raise CheckFailed if a memory is too small for the smallest schedule."""
    needs = _all_needs(smallest)
    for port, needed, size in needs.shortfalls(config):
        parts = (
            [f"{needs.constants} for constants and commands"] if port == config.placement.constants else []
        )
        if rest := needed - (needs.constants if parts else 0):
            parts.append(f"{rest} for feature maps, which peak at {_where_it_peaks(smallest.plan)}")
        raise CheckFailed(
            f"the network does not fit in the {size} bytes behind {port}: {needed - size} bytes are missing. "
            f"The smallest {port}.size that works is {needed} bytes: {' and '.join(parts)}"
        )


def _where_it_peaks(plan: MemoryPlan) -> str:
    peak = max(plan.groups, key=plan.in_use, default=None)
    layers = sorted({layer for p in (peak.positions if peak else ()) for layer in plan.timeline.layers(p)})
    if len(layers) > 1:
        return f"layer {layers[0]} (striped together with those up to {layers[-1]})"
    return f"layer {layers[0]}" if layers else "its inputs"
