"""A memory plan, completed with its operations and timed as a whole."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from codegen.emit.stream import operations
from codegen.schedule.boxes import Cutter
from codegen.schedule.buffering import Buffering
from codegen.schedule.constants import Constants
from codegen.schedule.costs import Costs
from codegen.schedule.plan import Plan
from codegen.schedule.prefetch import Prefetcher, Section
from codegen.schedule.steps import Stage
from simulator import timing
from simulator.isa.ops import NpuOp


class Code(NamedTuple):
    section: Section
    ops: list[NpuOp]
    constants: bytes


@dataclass
class Finalist:
    plan: Plan
    costs: Costs
    budget: int  # weights may be buffered in what the feature maps leave of it

    @cached_property
    def code(self) -> dict[Stage, Code]:
        timeline, npu = self.plan.timeline, self.costs.npu
        buffering = Buffering(self.costs, self.plan.homes.sram_region)
        code = {}
        for stage, groups in groupby(self.plan.groups, lambda group: timeline.stages[group.start]):
            if stage.steps:
                constants = Constants(self.costs.encoder, npu.cores)
                cutter = Cutter(self.plan, buffering, constants, self.budget)
                section = Prefetcher(cutter, cutter.boxes(list(groups))).section()
                code[stage] = Code(section, operations(section.items, npu), bytes(constants.content))
        return code

    @cached_property
    def cycles(self) -> int:
        return sum(timing.run(code.ops, self.costs.config).cycles for code in self.code.values())

    @property
    def sram(self) -> int:
        return max([self.plan.sram, *(code.section.top for code in self.code.values())])
