"""The plan without stripes in which buffers share the pieces that they do not use."""

from functools import cached_property

from macloom_codegen.emit.scheduled import Arrangement, Buffer, Storage
from macloom_codegen.schedule.cascades.groups import PossibleGroups
from macloom_codegen.schedule.memory.extents import extents_of, peak_of
from macloom_codegen.schedule.memory.plan import MemoryPlan, allocate


class Piecewise:
    """That plan for one timeline, which is worked out only as far as it is asked for."""

    def __init__(self, possible: PossibleGroups) -> None:
        self.possible = possible

    @cached_property
    def least(self) -> int:
        """The bytes of SRAM that it needs at the least."""
        singles = self.possible.singles
        return peak_of(singles, extents_of(self.possible.timeline, singles, self._storages()))

    @cached_property
    def plan(self) -> MemoryPlan:
        timeline, placement, singles = self.possible.timeline, self.possible.placement, self.possible.singles
        return allocate(timeline, placement, singles, self._storages(), piecewise=True)

    def _storages(self) -> dict[Buffer, Storage]:
        whole = self.possible.placement.whole
        return {b: whole(b)._replace(arrangement=Arrangement.DENSE) for b in self.possible.timeline.first}
