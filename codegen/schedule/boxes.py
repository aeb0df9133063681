"""The groups of one section become operations: stripes and slices, each with its block and its weights."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from codegen.emit.kernels import is_scalar, outline
from codegen.schedule.buffering import Buffering
from codegen.schedule.constants import Constants
from codegen.schedule.groups import Group
from codegen.schedule.plan import Plan
from codegen.scheduled import Blocking, ScheduledOp, Step, Storage
from simulator.isa import shram
from simulator.isa.ops import CONSTANTS_REGION

_LOOKAHEAD = 12  # groups whose weights count as upcoming


class Box(NamedTuple):
    """An operation whose weights are still in the constants."""

    op: ScheduledOp
    group: Group
    cycles: float
    buffered: bool  # the block and the cycles assume that the weights will be in SRAM


class Cutter:
    def __init__(self, plan: Plan, buffering: Buffering, constants: Constants, budget: int) -> None:
        self.plan, self.buffering, self.constants, self.budget = plan, buffering, constants, budget
        self.costs, self.timeline = buffering.costs, plan.timeline

    def boxes(self, groups: list[Group]) -> list[Box]:
        sizes = [
            sum(self.costs.weight_bytes(self.timeline.step(p)) for p in group.positions) for group in groups
        ]
        boxes: list[Box] = []
        ahead = 0.0  # bytes of weights that could have been loaded by now
        for index, group in enumerate(groups):
            room = self.budget - group.memory
            ahead = min(ahead, room)
            if group.cascade:
                new = list(self._stripes(group, room))
            else:
                new = list(self._slices(group, room, ahead, sum(sizes[index + 1 : index + 1 + _LOOKAHEAD])))
            loadable = sum(box.cycles for box in new) / self.buffering.per_byte
            held = new[-1].op.stream.size if new[-1].buffered and new[-1].op.stream else 0
            ahead = max(min(ahead - sizes[index] + loadable, room - held), 0)
            boxes += new
        return boxes

    def _slices(self, group: Group, room: int, ahead: float, upcoming: int) -> Iterator[Box]:
        step = self.timeline.step(group.start)
        height, _, channels = step.output.shape
        storages = self._storages(step)
        depth, buffered, _ = self.buffering.slicing(step, storages, room, ahead, upcoming)
        for first in range(0, channels, depth or channels):
            part = range(first, min(first + (depth or channels), channels))
            cycles, blocking = self.costs.best(step, storages, self._region(buffered), depth=len(part))
            yield self._box(
                ScheduledOp(step, range(height), part, storages, blocking), group, cycles, buffered
            )

    def _stripes(self, group: Group, room: int) -> Iterator[Box]:
        assert group.cascade is not None
        steps, paces = (
            {position: self.timeline.step(position) for position in group.positions},
            group.cascade.paces,
        )
        places = {position: self._storages(step) for position, step in steps.items()}
        costs = (self.buffering.striped(steps[p], places[p], paces[p].rate) for p in group.positions)
        resident = self.buffering.resident(costs, room)[1]
        for position, rows in group.cascade.stripes(group.start):
            step, pace, storages = steps[position], paces[position], places[position]
            region = self._region(step in resident)
            cycles, blocking = self.costs.best(step, storages, region, pace.rate)
            op = ScheduledOp(step, rows, range(step.output.shape.depth), storages, blocking)
            if len(rows) < min(pace.rate, pace.height) or not self._suits(op):
                cycles, blocking = self.refit(op, region)
            yield self._box(op._replace(blocking=blocking), group, cycles, step in resident)

    def refit(self, op: ScheduledOp, region: int) -> tuple[float, Blocking]:
        """The best block for this very box, if possible one that reads the same weight stream."""
        op = op._replace(stream=self.costs.stream(op.step, len(op.channels), region))
        choice = self.costs.exact(op, like=op.blocking if op.stream else None)
        return choice if math.isfinite(choice.cycles) else self.costs.exact(op)

    def unbuffered(self, box: Box) -> Box:
        cycles, blocking = self.refit(box.op, CONSTANTS_REGION)
        return self._box(box.op._replace(blocking=blocking), box.group, cycles, False)

    def _suits(self, op: ScheduledOp) -> bool:
        kernel = outline(op)
        return kernel is not None and shram.needed(kernel, self.costs.npu) is not None

    def _box(self, op: ScheduledOp, group: Group, cycles: float, buffered: bool) -> Box:
        if op.step.weights is not None:
            op = op._replace(stream=self.constants.stream(op.step, op.channels, op.blocking))
        return Box(op, group, cycles, buffered)

    def _region(self, buffered: bool) -> int:
        return self.buffering.region if buffered else CONSTANTS_REGION

    def _storages(self, step: Step) -> tuple[Storage, ...]:
        in_register = step.is_elementwise and sum(map(is_scalar, step.inputs)) == 1 < len(step.inputs)
        return tuple(
            self.constants.feature_map(access.buffer)
            if access.buffer.tensor.is_constant and not (in_register and is_scalar(access))
            else self.plan.storage(access.buffer)
            for access in step.accesses
        )
