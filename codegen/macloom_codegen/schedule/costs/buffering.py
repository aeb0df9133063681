"""Estimates of what a step gains if its weights are buffered: copied to SRAM before a kernel reads them.

A kernel reads its weights once for each block, and a cascade once more for each stripe, so the port of the
constants may carry them many times. A load carries them once, and can run while another kernel computes.
These formulas only rank the choices. The timing model judges the few that are kept.
"""

import math
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from macloom_codegen.emit.scheduled import Blocking, Step, Storage
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.costs.loads import load_time
from macloom_codegen.schedule.costs.room import Room
from macloom_codegen.schedule.costs.weight_sizes import WeightSizes
from macloom_simulator.config.description import Config
from macloom_simulator.isa.ops import ARENA_REGION, BRICK_DEPTH, CONSTANTS_REGION
from macloom_simulator.support.integers import ceil_div

_COMMAND_BYTES = 96  # of a typical kernel and its load, which come through the same port as the weights
_SLICE_DEPTHS = (16, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)
# A slice that takes much of the room may find none for a while. The part of its load that is lost is this
# times its share of the room: where the port keeps up with the kernels, and where it falls behind.
_STALLED, _STALLED_BEHIND = 0.3, 2.0
_EXPOSED = 0.2  # where a load and a computation could hide each other, the part of the shorter that shows


class StripedCost(NamedTuple):
    """What one step adds to the cost of a cascade."""

    step: Step
    cycles: float  # if its weights stay in the constants
    command_bytes: int
    weight_bytes: int
    gain: float  # cycles saved for each byte of weights, if they are kept in SRAM


class Residency(NamedTuple):
    """The steps of a cascade whose weights stay in SRAM while it runs, and the cycles that it then takes."""

    steps: set[Step]
    cycles: float


class Slicing(NamedTuple):
    """A way to cut a whole step by output channels, with its estimated cycles."""

    depth: int  # of each slice; 0 for all channels at once
    buffered: bool
    cycles: float
    fetched: int  # the bytes that it reads from the constants


class Outlook(NamedTuple):
    """How the loads stand when a whole step is about to run."""

    room: Room
    early_room: Room  # that is free before it too, for as long as the loading takes
    ahead: float  # bytes of weights that the port has had time to load already
    upcoming: int  # bytes of weights of the next few groups
    falls_behind: bool  # whether later kernels will wait for the port, so that its idle cycles are lost
    is_shared: bool  # whether other steps have the same weights


class Buffering:
    """The estimates for weights that are buffered in one region. `room` is always the bytes free for them."""

    def __init__(
        self, config: Config, region: int, blocks: BlockSearch, sizes: WeightSizes, lanes: int
    ) -> None:
        self.load_time = load_time(config, region)
        self.per_byte = self.load_time.per_byte
        self._per_slice = max(_COMMAND_BYTES * self.per_byte, self.load_time.latency / 2)  # the port's cycles
        self._region, self._blocks, self._sizes, self._lanes = region, blocks, sizes, lanes
        ports = config.placement
        self._is_useful = ports.constants != (ports.arena if region == ARENA_REGION else ports.cache)

    def whole_cycles(self, step: Step, storages: tuple[Storage, ...], room: int) -> float:
        """The cycles of a step outside a cascade, buffered if that is faster, whatever steps surround it."""
        direct = self._blocks.step_cycles(step, storages, CONSTANTS_REGION)
        depths = self._depths(step, Room((room,)))
        if not depths:
            return direct
        return min(direct, self.loaded_cycles(step, storages, depths[0]))

    def loaded_cycles(self, step: Step, storages: tuple[Storage, ...], depth: int = 0) -> float:
        """The cycles of a whole step whose weights are buffered, in slices of `depth` channels or at once."""
        computing = self._blocks.step_cycles(step, storages, self._region, depth=depth)
        return _overlapped(computing, self._sizes.of(step) * self.per_byte)

    def shortage(self, step: Step, storages: tuple[Storage, ...], room: int) -> float:
        """The share of its cycles that a whole step loses because its weights have so little room."""
        depth = min(step.output.shape.depth, 4 * BRICK_DEPTH)
        wanted = 2 * self._sizes.of(step, depth) if self._is_useful else 0  # more than this hardly helps
        if wanted <= room:
            return 0.0
        return 1 - self.whole_cycles(step, storages, wanted) / self.whole_cycles(step, storages, room)

    def striped(self, step: Step, storages: tuple[Storage, ...], rows: int) -> StripedCost:
        """The cost of a step in stripes of so many rows. Half of its weights' load is taken to be hidden."""
        direct = self._blocks.step_cycles(step, storages, CONSTANTS_REGION, rows)
        size, gain = self._sizes.of(step), 0.0
        if self._is_useful and size and math.isfinite(direct):
            buffered = self._blocks.step_cycles(step, storages, self._region, rows)
            gain = (direct - buffered) / size - self.per_byte / 2
        return StripedCost(
            step, direct, _COMMAND_BYTES * ceil_div(step.output.shape.height, rows), size, gain
        )

    def residency(self, costs: Iterable[StripedCost], room: int) -> Residency:
        """The weights that a cascade should keep in SRAM: a greedy knapsack, by the gain for each byte."""
        cycles, fetched, kept = 0.0, 0, set()
        for step, direct, commands, size, gain in sorted(costs, key=attrgetter("gain"), reverse=True):
            cycles, fetched = cycles + direct, fetched + commands
            if gain > 0 and size <= room:
                cycles, room = cycles - gain * size, room - size
                kept.add(step)
        return Residency(kept, _overlapped(cycles, fetched * self.per_byte))

    def slicing(self, step: Step, storages: tuple[Storage, ...], outlook: Outlook) -> Slicing:
        """The best way to slice a whole step.

        Loads and kernels form a pipeline of two stages, which takes as long as the slower stage, plus the
        part of the other that cannot overlap it. So a slicing takes the longer of

            all the computing, after the load of what is missing of the first slice, and
            all the loads that remain, before the computing of the last slice.

        It is judged by that time, less what later steps gain from the port's idle cycles. Thin slices get
        some credit besides, since they fit in any gap and give it back sooner.

        Weights that other steps share are always loaded whole, if they fit.
        """
        size, room, upcoming = self._sizes.of(step), outlook.room, outlook.upcoming
        direct, blocking = self._blocks.typical(step, storages, CONSTANTS_REGION)
        read = size * places(step, step.output.shape.height, blocking)
        saved = self._saved_later(direct - read * self.per_byte, room.size, upcoming)
        scores = {Slicing(0, False, direct, read): direct - saved}
        depths = self._depths(step, room)
        if outlook.is_shared and step.output.shape.depth in depths:
            # One load of them all may serve the others too, and each slicing would be stored apart.
            scores, depths = {}, [step.output.shape.depth]
        for depth in depths:
            count, slice_bytes = ceil_div(step.output.shape.depth, depth), self._sizes.of(step, depth)
            computing = self._blocks.step_cycles(step, storages, self._region, depth=depth)
            loaded = min(outlook.ahead, outlook.early_room.slots(slice_bytes) * slice_bytes)
            loading = (size - loaded) * self.per_byte + count * self._per_slice
            first_load = max(slice_bytes - loaded, 0) * self.per_byte
            cycles = max(computing + first_load, loading + computing / count)
            if count > (slots := room.slots(slice_bytes)):  # each is held from its load to its kernel's end
                cycles = max(cycles, (computing + loading + count * self.load_time.latency) / slots)
            cycles += count * self._per_slice * _EXPOSED
            saved = self._saved_later(cycles - max(loading, 0), room.size - slice_bytes, upcoming)
            stalled = (
                (_STALLED_BEHIND if outlook.falls_behind else _STALLED)
                * slice_bytes
                / room.size
                * slice_bytes
                * self.per_byte
            )
            scores[Slicing(depth, True, cycles, size + count * _COMMAND_BYTES)] = cycles - saved + stalled
        return min(scores, key=scores.__getitem__)

    def _saved_later(self, idle: float, room: int, upcoming: int) -> float:
        """The cycles that later steps save if the port has `idle` cycles to load for them.

        Only half is counted, since those loads might have been hidden anyway.
        """
        return max(min(idle, min(room, upcoming) * self.per_byte), 0) / 2

    def _depths(self, step: Step, room: Room) -> list[int]:
        """The depths of slice that there is room to buffer, the deepest first.

        Slices want room for two, so that one loads while the other is used. Failing that, the thinnest may
        fit once.
        """
        if step.weights is None or not self._is_useful:
            return []
        channels = step.output.shape.depth
        sliced = [depth for depth in _SLICE_DEPTHS if depth < channels and depth % self._lanes == 0]
        whole = [channels] if room.slots(self._sizes.of(step)) else []
        doubled = [depth for depth in reversed(sliced) if room.slots(self._sizes.of(step, depth)) > 1]
        return (whole + doubled) or [depth for depth in sliced[:1] if room.slots(self._sizes.of(step, depth))]


def places(step: Step, rows: int, blocking: Blocking) -> int:
    """About how many places a box's blocks take in height and width. The weights are read at each."""
    return ceil_div(rows * step.output.shape.width, blocking.block.height * blocking.block.width)


def _overlapped(first: float, second: float) -> float:
    """The cycles of two activities that run side by side, but not perfectly."""
    return max(first, second) + _EXPOSED * min(first, second)
