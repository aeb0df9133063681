"""Groups become boxes: stripes and slices, each with its blocking and its encoded weights."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from typing import NamedTuple

from macloom_codegen.emit.scheduled import ScheduledOp, Step, Storage
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.buffering import Buffering
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_codegen.schedule.memory.plan import MemoryPlan
from macloom_codegen.schedule.operations.constants import Constants
from macloom_codegen.schedule.operations.tactics import Tactic
from macloom_simulator.isa.ops import CONSTANTS_REGION
from macloom_simulator.support.errors import Error

_WORTH_SHARING = 1.1  # times a box's cycles, to use a weight stream that is stored already


class Box(NamedTuple):
    """A stripe, a slice or a whole step, ready to run but that its weights and table are not yet loaded."""

    op: ScheduledOp  # whose weights are in the constants
    group: Group
    cycles: float
    buffered: bool  # the blocking and the cycles assume that the weights will be in SRAM


class Tiler:
    """Cuts the groups of one section into boxes, and adds their weights to its constants."""

    def __init__(
        self,
        plan: MemoryPlan,
        storages: Mapping[Step, tuple[Storage, ...]],
        constants: Constants,
        blocks: BlockSearch,
        sizes: WeightSizes,
        buffering: Buffering,
        can_run: Callable[[ScheduledOp], bool],
    ) -> None:
        self._timeline, self._sram_region = plan.timeline, plan.placement.sram_region
        self._storages, self._constants = storages, constants
        self._blocks, self._buffering, self._can_run = blocks, buffering, can_run
        self._sizes = sizes
        self._first: dict[tuple[Step, range], ScheduledOp] = {}  # by original step and channels

    def boxes(self, group: Group, tactic: Tactic, room: int) -> Iterator[Box]:
        """The boxes of a group in running order, where `room` bytes of SRAM are free for weights."""
        return self._stripes(group, tactic, room) if group.cascade else self._slices(group, tactic)

    def unbuffered(self, box: Box) -> Box:
        """The same box, with a blocking for reading its weights straight from the constants."""
        cycles, blocking = self._blocks.exact(box.op, CONSTANTS_REGION)
        return self._box(box.op._replace(blocking=blocking), box.group, cycles, buffered=False)

    def _slices(self, group: Group, tactic: Tactic) -> Iterator[Box]:
        step = self._timeline.step(group.start)
        height, _, channels = step.output.shape
        storages, region = self._storages[step], self._weight_region(tactic.buffered)
        cuts = [*range(0, channels, tactic.depth or channels), channels]
        for first, stop in pairwise(cuts):
            cycles, blocking = self._blocks.typical(step, storages, region, depth=stop - first)
            op = ScheduledOp(step, range(height), range(first, stop), storages, blocking)
            yield self._box(op, group, cycles, tactic.buffered)

    def _stripes(self, group: Group, tactic: Tactic, room: int) -> Iterator[Box]:
        assert group.cascade is not None
        paces = group.cascade.paces
        steps = {position: self._timeline.step(position) for position in group.positions}
        costs = (
            self._buffering.striped(step, self._storages[step], paces[p].rate) for p, step in steps.items()
        )
        resident = self._buffering.residency(costs, room).steps if tactic.buffered else set()
        for position, rows in group.cascade.stripes(group.start):
            step, pace = steps[position], paces[position]
            storages, region = self._storages[step], self._weight_region(step in resident)
            cycles, blocking = self._blocks.typical(step, storages, region, pace.rate)
            op = ScheduledOp(step, rows, range(step.output.shape.depth), storages, blocking)
            # A stripe at an edge may be shorter than is typical, and one that wraps may not take the form.
            if len(rows) < min(pace.rate, pace.height) or not self._can_run(op):
                cycles, blocking = self._blocks.exact(op, region)
                op = op._replace(blocking=blocking)
            yield self._box(op, group, cycles, step in resident)

    def _box(self, op: ScheduledOp, group: Group, cycles: float, buffered: bool) -> Box:
        """The box of an operation, with its weights encoded. Raises an Error if no block fits it.

        If an earlier step has the same weights, the box takes their order too, unless that is much slower.
        The two streams are then equal, and `Constants` stores them once.
        """
        if math.isinf(cycles):
            where = f"layer {op.step.layers[0]}" if op.step.layers else "a copy between layers"
            raise Error(
                f"no block of {where} fits in the NPU's RAM. Raise npu.shram or shrink npu.micro_block, or "
                "for a U85 raise npu.input_ram and npu.accumulator_ram"
            )
        if op.step.weights is None:
            return Box(op, group, cycles, buffered)
        first = self._first.setdefault((self._sizes.original(op.step), op.channels), op)
        if first.step is not op.step and first.blocking.weight_order != op.blocking.weight_order:
            alike = self._blocks.exact(op._replace(blocking=first.blocking), self._weight_region(buffered))
            if alike.cycles <= cycles * _WORTH_SHARING:
                cycles, op = alike.cycles, op._replace(blocking=alike.blocking)
        stream = self._constants.weights(op.step, op.channels, op.blocking)
        return Box(op._replace(stream=stream), group, cycles, buffered)

    def _weight_region(self, buffered: bool) -> int:
        return self._sram_region if buffered else CONSTANTS_REGION
