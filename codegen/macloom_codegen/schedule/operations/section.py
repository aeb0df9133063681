"""The groups of one NPU section become its kernels and loads, its command stream and its constants."""

from collections.abc import Mapping
from typing import NamedTuple

from macloom_codegen.emit.kernels import is_scalar
from macloom_codegen.emit.scheduled import Access, Load, ScheduledOp, Step, Storage
from macloom_codegen.emit.stream import Emitter
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.buffering import Buffering
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_codegen.schedule.memory.plan import MemoryPlan
from macloom_codegen.schedule.operations.clock import Clock
from macloom_codegen.schedule.operations.constants import Constants
from macloom_codegen.schedule.operations.prefetch import Prefetcher
from macloom_codegen.schedule.operations.tactics import Tactic
from macloom_codegen.schedule.operations.tiling import Box, Tiler
from macloom_codegen.targets.target import Target
from macloom_simulator.isa.instruction_set import Assembly
from macloom_simulator.isa.limits import Limits
from macloom_simulator.isa.ops import NpuOp


class SectionCode(NamedTuple):
    """All that the NPU runs and reads for one section."""

    items: list[ScheduledOp | Load]  # in the order that they are issued
    ops: list[NpuOp]  # the same, with the waits between them
    commands: Assembly
    constants: Constants
    weights_top: int  # the end of the highest weights in SRAM


class SectionBuilder:
    """Makes the code of sections, for all the schedules of one search. `bufferings` is by SRAM region."""

    def __init__(
        self, target: Target, blocks: BlockSearch, sizes: WeightSizes, bufferings: Mapping[int, Buffering]
    ) -> None:
        self._target, self._isa, self._blocks, self._bufferings = target, target.isa, blocks, bufferings
        self._sizes = sizes
        self._emitter = Emitter(target.isa, target.kernels, target.dmas_in_flight)

    def build(self, plan: MemoryPlan, budget: int, tactics: Mapping[Group, Tactic]) -> SectionCode:
        """The code of the section that has these groups, with their tactics."""
        steps = [plan.timeline.step(position) for group in tactics for position in group.positions]
        buffering, constants = self._bufferings[plan.placement.sram_region], Constants(self._target)
        # Constant feature maps come first, so that they lie alike in all the schedules of a search.
        storages = {step: _storages(step, plan, constants, self._isa.limits) for step in steps}
        tiler = Tiler(plan, storages, constants, self._blocks, self._sizes, buffering, self._emitter.suits)
        boxes = [
            box
            for group, tactic in tactics.items()
            for box in tiler.boxes(group, tactic, budget - group.memory)
        ]
        tables = {
            index: constants.add(table.tobytes())
            for index, box in enumerate(boxes)
            if (table := box.op.step.table) is not None
        }
        clock = Clock(buffering.load_time, self._target.dmas_in_flight)
        prefetcher = Prefetcher(boxes, tables, plan, budget, self._isa.shram, clock)
        items: list[ScheduledOp | Load] = []
        unbuffered: dict[int, Box] = {}
        for index, box in enumerate(boxes):
            loads, refused = prefetcher.before(index)
            for user in refused:
                unbuffered[user] = tiler.unbuffered(boxes[user])
            items += [*loads, prefetcher.run(index, unbuffered.get(index, box))]
        ops = self._emitter.operations(items)
        return SectionCode(items, ops, self._isa.assemble(ops), constants, prefetcher.top)


def _storages(step: Step, plan: MemoryPlan, constants: Constants, limits: Limits) -> tuple[Storage, ...]:
    """The storage of each of a step's accesses. A constant joins `constants`, unless a register holds it."""

    def is_in_register(link: Step, access: Access) -> bool:
        scalars = [each for each in link.inputs if is_scalar(each, limits)]
        return link.is_elementwise and len(link.inputs) > 1 and scalars == [access]

    fetched = {access.buffer for link, access in step.reads if not is_in_register(link, access)}
    return tuple(
        constants.feature_map(access.buffer)
        if access.buffer.tensor.is_constant and access.buffer in fetched
        else plan.storage(access.buffer)
        for access in step.accesses
    )
