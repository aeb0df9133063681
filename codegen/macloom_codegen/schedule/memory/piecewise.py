"""The plan without stripes in which buffers share the pieces that they do not use."""

from functools import cached_property

from macloom_codegen.emit.scheduled import Arrangement, Buffer, Storage
from macloom_codegen.schedule.cascades.groups import PossibleGroups
from macloom_codegen.schedule.memory.extents import bytes_in_use, extents_of
from macloom_codegen.schedule.memory.plan import MemoryPlan, allocate


class Piecewise:
    """A timeline's plan without stripes, packed by extents. Its addresses are found only if asked for."""

    def __init__(self, possible: PossibleGroups) -> None:
        self.possible = possible

    @cached_property
    def least(self) -> int:
        """The bytes of SRAM that the plan needs at the least, which are known before its addresses."""
        timeline, placement, singles = self.possible.timeline, self.possible.placement, self.possible.singles
        extents = extents_of(timeline, singles, self._storages(), placement.sram_region)
        return max(bytes_in_use(single, extents) for single in singles)

    @cached_property
    def plan(self) -> MemoryPlan:
        timeline, placement, singles = self.possible.timeline, self.possible.placement, self.possible.singles
        return allocate(timeline, placement, singles, self._storages(), piecewise=True)

    def _storages(self) -> dict[Buffer, Storage]:
        whole = self.possible.placement.whole
        return {b: whole(b)._replace(arrangement=Arrangement.DENSE) for b in self.possible.timeline.first}
