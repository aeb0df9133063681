"""The memory plan: an address for every feature map, and the direction that each cascade then runs in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from macloom_codegen.emit.scheduled import Buffer, Step, Storage
from macloom_codegen.schedule.cascades.cascade import Cascade, Ring
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.cascades.placement import BufferPlacement
from macloom_codegen.schedule.memory.addresses import Distances, Overlaps, addresses_of
from macloom_codegen.schedule.memory.extents import Extents, bytes_in_use, extents_of
from macloom_codegen.schedule.network.timeline import Timeline
from macloom_simulator.isa.ops import ARENA_REGION, CACHE_REGION


@dataclass(frozen=True)
class MemoryPlan:
    """A timeline cut into groups, with where each buffer is held, and during which positions."""

    timeline: Timeline
    placement: BufferPlacement
    groups: list[Group]
    storages: Mapping[Buffer, Storage]  # of all buffers but constants and variables
    lives: Mapping[Buffer, range]
    extents: Extents = field(default_factory=dict)  # of the buffers in SRAM that lend their unused parts

    def top(self, region: int) -> int:
        """The end of the highest feature map in a region."""
        return max((s.address + s.size(b) for b, s in self.storages.items() if s.region == region), default=0)

    @property
    def sram(self) -> int:
        """The bytes of SRAM that the feature maps span."""
        return self.top(self.placement.sram_region)

    @property
    def peak(self) -> int:
        """The most bytes of SRAM that are alive at once, which no choice of addresses can go below."""
        return max(map(self.in_use, self.groups), default=self.sram)

    def in_use(self, group: Group) -> int:
        """The bytes of SRAM that feature maps need while a group runs."""
        return bytes_in_use(group, self.extents)

    @cached_property
    def taken(self) -> list[set[range]]:
        """For each group, the addresses of SRAM that feature maps hold at some time while it runs."""
        at: list[set[range]] = [set() for _ in range(self.timeline.end + 1)]
        for buffer, storage in self.storages.items():
            if storage.region == self.placement.sram_region:
                addresses = range(storage.address, storage.address + storage.size(buffer))
                for position in self.lives[buffer]:
                    at[position].add(addresses)
        return [set().union(*at[group.start : group.stop]) for group in self.groups]

    def storage(self, buffer: Buffer) -> Storage:
        return self.storages.get(buffer) or self.placement.whole(buffer)

    def storages_of(self, step: Step) -> tuple[Storage, ...]:
        return tuple(self.storage(access.buffer) for access in step.accesses)


def allocate(
    timeline: Timeline,
    placement: BufferPlacement,
    groups: list[Group],
    storages: Mapping[Buffer, Storage],
    piecewise: bool = False,
) -> MemoryPlan:
    """The plan that gives these storages addresses.

    A cascade whose result overlaps its source can run downwards, with the result below the source, or
    upwards, with it above. The packing may use either, and the addresses then decide the direction.

    With `piecewise`, other buffers may lie in the parts of one that are not yet written or no longer needed.
    """
    upward = {group: _upward(group) for group in groups if group.cascade and group.overlap}
    overlaps = {
        (group.overlap.result, group.overlap.source): distances
        for group in groups
        if group.overlap and (distances := _distances(group, storages, upward.get(group)))
    }
    extents = extents_of(timeline, groups, storages, placement.sram_region) if piecewise else {}
    unplaced = MemoryPlan(timeline, placement, groups, storages, _lives(timeline, groups), extents)
    unplaced = replace(unplaced, groups=_remeasured(unplaced, overlaps))
    addresses = _addresses(unplaced, ARENA_REGION, overlaps) | _addresses(unplaced, CACHE_REGION, overlaps)
    placed = {
        buffer: storage._replace(address=addresses.get(buffer, storage.address))
        for buffer, storage in storages.items()
    }
    directed = []
    for group, measured in zip(groups, unplaced.groups, strict=True):
        cascade = upward.get(group)
        if cascade and _must_run_upward(group, placed):
            measured = measured._replace(cascade=cascade)
            placed |= {b: placed[b]._replace(phase=ring.phase) for b, ring in cascade.rings.items()}
        directed.append(measured)
    return replace(unplaced, groups=directed, storages=placed)


def _lives(timeline: Timeline, groups: list[Group]) -> dict[Buffer, range]:
    """The positions during which each buffer is held: whole groups, unless it is a transient ring."""
    group_at = [group for group in groups for _ in group.positions] or [Group(0, 1, 0)]
    lives = {}
    for buffer, first in timeline.first.items():
        last, ring = timeline.last[buffer], group_at[first].ring(buffer)
        transient = ring and ring.transient
        lives[buffer] = (
            range(first, last + 1) if transient else range(group_at[first].start, group_at[last].stop)
        )
    return lives


def _upward(group: Group) -> Cascade | None:
    """A group's cascade run from the bottom up, if that needs the same rings but for their phases."""
    assert group.cascade is not None
    upward = Cascade(
        group.cascade.timeline, group.stop, group.cascade.rate, group.cascade.period, upward=True
    )
    if not all(upward.grow() for _ in group.positions):
        return None
    rings = {buffer: ring for buffer in group.cascade.rings if (ring := group.ring(buffer))}
    return upward if _without_phases(upward.rings) == _without_phases(rings) else None


def _without_phases(rings: dict[Buffer, Ring]) -> dict[Buffer, Ring]:
    return {buffer: ring._replace(phase=0) for buffer, ring in rings.items()}


def _distances(group: Group, storages: Mapping[Buffer, Storage], upward: Cascade | None) -> Distances | None:
    """The forbidden values of an overlap's result address minus its source address.

    In place, the two coincide or keep clear; there is no such overlap if their layouts differ. In a cascade,
    the result begins a gap below the source, or ends the upward gap above it, or keeps clear.
    """
    assert group.overlap is not None
    source, result = group.overlap.source, group.overlap.result
    read, written = storages[source], storages[result]
    source_size, result_size = read.size(source), written.size(result)
    if group.cascade is None:
        alike = read.region == written.region and read.arrangement is written.arrangement
        return [(-result_size, 0), (0, source_size)] if alike and source_size == result_size else None
    above = source_size - result_size + upward.gap(source, result, group.start) if upward else source_size
    return [(-group.cascade.gap(source, result, group.start), min(above, source_size))]


def _must_run_upward(group: Group, storages: Mapping[Buffer, Storage]) -> bool:
    """Whether a cascade's result lies where running downwards would overwrite unread rows of its source."""
    assert group.cascade is not None and group.overlap is not None
    source, result = group.overlap.source, group.overlap.result
    distance = storages[result].address - storages[source].address
    return -group.cascade.gap(source, result, group.start) < distance < storages[source].size(source)


def _live(plan: MemoryPlan, region: int) -> list[int]:
    """The bytes that a region's buffers hold at each position, if none overlap."""
    live = [0] * (plan.timeline.end + 1)
    for buffer, storage in plan.storages.items():
        if storage.region == region:
            size = storage.size(buffer)
            for position in plan.lives[buffer]:
                live[position] += size
    return live


def _remeasured(plan: MemoryPlan, overlaps: Overlaps) -> list[Group]:
    """The groups, with the memory that the final layouts give them."""
    live = _live(plan, plan.placement.sram_region)
    groups = []
    for group in plan.groups:
        saving = 0
        if group.overlap and (group.overlap.result, group.overlap.source) in overlaps:
            source = group.overlap.source
            saving = group.overlap.saving if group.cascade else plan.storages[source].size(source)
        groups.append(group._replace(memory=max(live[group.start : group.stop]) - saving))
    return groups


def _addresses(plan: MemoryPlan, region: int, overlaps: Overlaps) -> dict[Buffer, int]:
    """Addresses for a region's buffers. The packing aims for the most bytes that are in use at once."""
    sizes = {b: storage.size(b) for b, storage in plan.storages.items() if storage.region == region}
    is_sram = region == plan.placement.sram_region and plan.groups
    goal = plan.peak if is_sram else max(_live(plan, region))
    return addresses_of(sizes, plan.lives, overlaps, plan.extents, goal)
