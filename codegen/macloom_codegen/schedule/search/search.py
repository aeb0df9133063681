"""The search within one budget: estimates choose a few plans, and the timing model chooses among them."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.buffering import Buffering
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_codegen.schedule.memory.plan import MemoryPlan
from macloom_codegen.schedule.network.steps import Network
from macloom_codegen.schedule.operations.section import SectionBuilder
from macloom_codegen.schedule.operations.tactics import choose_tactics
from macloom_codegen.schedule.search.planner import Planner
from macloom_codegen.schedule.search.schedules import Schedule, build
from macloom_codegen.targets.target import Target
from macloom_simulator import timing
from macloom_simulator.config.description import Config
from macloom_simulator.isa.ops import ARENA_REGION

Progress = Callable[[str], None]  # is told what the search is doing, in a few words

_AMPLE = 4  # times the unpadded feature maps and all the weights: more SRAM than this cannot help
_MODEST_SHARE = 4  # the balanced goal gives weights a quarter as much SRAM as feature maps
_MODEST_ROOM = 128 * 1024  # but no more bytes than these
_FLASH_WEIGHT = 0.15  # stripes and slices cost commands: 1% more flash must save 0.15% of the cycles


class Search:
    """Finds schedules for one network on one NPU. It remembers its work, which changes no result."""

    def __init__(self, network: Network, config: Config, target: Target, progress: Progress) -> None:
        self._network, self._placement, self._progress = network, config.placement, progress
        self.steps = len(network.steps)
        self.layers = sum(step.weights is not None for step in network.steps)  # that have weights
        self._sizes = WeightSizes(target)
        self._blocks = BlockSearch(config, target, self._sizes)
        self._bufferings = {
            region: Buffering(config, region, self._blocks, self._sizes, target.lanes)
            for region in {ARENA_REGION, config.placement.sram_region}
        }
        self._planner = Planner(network, config.placement.has_cache, self._blocks, self._bufferings, progress)
        self._builder = SectionBuilder(target, self._blocks, self._sizes, self._bufferings)
        self._config = config
        self._found: dict[int, Schedule | None] = {}  # by budget
        self._modest: dict[int, Schedule] = {}
        self._unlimited: Schedule | None = None
        self._cycles: WeakKeyDictionary[Schedule, int] = WeakKeyDictionary()
        self._state = 0 if config.placement.has_cache else network.state_bytes  # in the SRAM, but in no plan

    def smallest_plan(self) -> MemoryPlan:
        return self._planner.smallest()

    def least_sram(self) -> int:
        """The smallest budget that works, which is 0 where the SRAM is a cache."""
        return 0 if self._placement.has_cache else self.smallest_plan().sram + self._state

    def whole_sram(self) -> int:
        """The SRAM that the feature maps need if none is striped."""
        return self._state + self._planner.plain_sram

    def modest_budgets(self) -> tuple[int, int]:
        """The budgets of the balanced goal: whole feature maps with some room for weights, and with less."""
        room = min(self._planner.plain_sram // _MODEST_SHARE, _MODEST_ROOM)
        return self.whole_sram() + room, self.whole_sram() + room // _MODEST_SHARE

    def modest(self, budget: int) -> Schedule:
        """The schedule that a quick search finds within a budget in which whole feature maps fit."""
        if budget not in self._modest:
            self._progress(f"scheduling within {budget:,} bytes")
            plans = self._planner.modest(budget - self._state) or [self._planner.plain()]
            self._modest[budget] = self._best(plans, budget - self._state)
        return self._modest[budget]

    def smallest(self) -> Schedule:
        """The schedule with the smallest arena. If there is a cache, it stays empty."""
        found = self.within(self.least_sram())
        assert found is not None
        return found

    def unlimited(self) -> Schedule:
        """The schedule that is found when there is ample SRAM."""
        if self._unlimited is None:
            ample = (self._planner.plain_sram + sum(map(self._sizes.of, self._network.steps))) * _AMPLE
            plans = self._planner.promising(ample, shares=(1.0,))[:1] or [self._planner.plain()]
            self._unlimited = self._best(plans, ample)
        return self._unlimited

    def within(self, budget: int) -> Schedule | None:
        """The best schedule that is found within just this budget, or None if none fits."""
        if budget not in self._found:
            self._progress(f"scheduling within {budget:,} bytes")
            plans = self._plans(budget - self._state)
            self._found[budget] = self._best(plans, budget - self._state) if plans else None
        return self._found[budget]

    def cycles(self, schedule: Schedule) -> int:
        """The cycles of a schedule by the whole-stream timing model."""
        if schedule not in self._cycles:
            runs = (
                timing.run(code.ops, self._config, code.commands.ends) for code in schedule.sections.values()
            )
            self._cycles[schedule] = sum(run.cycles for run in runs)
        return self._cycles[schedule]

    def _plans(self, budget: int) -> list[MemoryPlan]:
        planner = self._planner
        if self._placement.has_cache:
            return (planner.promising(budget) or [planner.plain()]) if budget else [planner.smallest()]
        if budget >= planner.plain_sram:
            return planner.promising(budget) or [planner.plain()]
        if budget > planner.smallest().sram:
            return planner.promising(budget) or [planner.smallest()]
        return [planner.smallest()] if budget == planner.smallest().sram else []

    def _best(self, plans: list[MemoryPlan], budget: int) -> Schedule:
        """The schedule of one of some plans that has the fewest cycles, weighted by its bytes of flash."""
        schedules = [self._built(plan, budget) for plan in plans]
        if len(schedules) == 1:
            return schedules[0]
        return min(schedules, key=lambda each: self.cycles(each) * each.needs.constants**_FLASH_WEIGHT)

    def _built(self, plan: MemoryPlan, budget: int) -> Schedule:
        region = plan.placement.sram_region
        if region != self._placement.sram_region:  # a plan made without the cache cannot lend it to weights
            budget = 0
        tactics = choose_tactics(plan, budget, self._blocks, self._sizes, self._bufferings[region])
        return build(plan, budget, tactics, self._builder, self._placement)
