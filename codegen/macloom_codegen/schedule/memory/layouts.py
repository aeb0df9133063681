"""NHWC or bricks, for each buffer: whichever makes its writers and readers fastest, where there is room."""

from collections import defaultdict

from macloom_codegen.emit.scheduled import Arrangement, Buffer, Storage
from macloom_codegen.schedule.cascades.groups import Group
from macloom_codegen.schedule.cascades.placement import BufferPlacement
from macloom_codegen.schedule.costs.blocks import BlockSearch
from macloom_codegen.schedule.network.timeline import Timeline
from macloom_simulator.isa.ops import BRICK_DEPTH

_SWEEPS = 2
_WORTHWHILE = 0.995  # a change must bring its users' cycles below this share


def choose_layouts(
    timeline: Timeline, placement: BufferPlacement, groups: list[Group], blocks: BlockSearch, limit: int
) -> dict[Buffer, Storage]:
    """Each buffer's storage but for its address, by local search. Padding may fill the SRAM up to `limit`."""
    search = _LayoutSearch(timeline, placement, groups, blocks, limit)
    for _ in range(_SWEEPS):
        changes = [search.improve(buffers) for buffers in search.moves()]
        if not any(changes):
            break
    return search.storages


def unpadded_layouts(
    timeline: Timeline, placement: BufferPlacement, groups: list[Group], blocks: BlockSearch
) -> dict[Buffer, Storage]:
    """The storages that `choose_layouts` starts from. With no room to spare, it keeps their sizes."""
    return _LayoutSearch(timeline, placement, groups, blocks, 0).storages


class _LayoutSearch:
    """The best storages so far, and the bytes that they leave spare at each position."""

    def __init__(
        self,
        timeline: Timeline,
        placement: BufferPlacement,
        groups: list[Group],
        blocks: BlockSearch,
        limit: int,
    ) -> None:
        self._timeline, self._placement, self._blocks = timeline, placement, blocks
        self._group_at = [group for group in groups for _ in group.positions]
        self._spare = [limit - group.memory for group in self._group_at]
        self.storages = {
            buffer: self._group_at[first].storage(buffer, placement) if groups else placement.whole(buffer)
            for buffer, first in timeline.first.items()
        }
        self._fixed_rows: set[Buffer] = set()  # a cascade's gap holds only while their rows keep their bytes
        self._ties: dict[Buffer, list[Buffer]] = {}  # working in place needs one layout for source and result
        for group in groups:
            if group.overlap is None:
                continue
            source, result, saving = group.overlap
            if group.cascade:
                self._fixed_rows |= {source, result}
            elif self._spare[group.start] >= saving + limit // 8:  # there is room not to work in place
                self._spare[group.start] -= saving
            else:
                self._ties[result] = self._ties.setdefault(source, [source])
                self._ties[result].append(result)
        for tied in self._ties.values():
            if len({self.storages[buffer].arrangement for buffer in tied}) > 1:
                self.storages |= self._rearranged(tied, Arrangement.DENSE)

    def moves(self) -> list[list[Buffer]]:
        """The sets of buffers to change at once: each alone, and each step's together, to join its rows."""
        alone = [
            [buffer] for buffer in self.storages if buffer.grid and buffer.grid.height * buffer.grid.width > 1
        ]
        together = [
            [access.buffer for access in step.accesses if access.buffer.grid]
            for step in self._timeline.steps
            if step and step.weights is not None
        ]
        return [
            list(dict.fromkeys(tied for buffer in move for tied in self._ties.get(buffer, [buffer])))
            for move in alone + [buffers for buffers in together if len(buffers) > 1]
        ]

    def improve(self, buffers: list[Buffer]) -> bool:
        """Give some buffers the arrangement that is fastest for their users, and return whether it is new."""
        timeline = self._timeline
        users = sorted({p for buffer in buffers for p in timeline.readers[buffer] + timeline.writers[buffer]})
        # Bricks are read and written fastest, so only another form can make up for leaving them.
        has_forms = any(self._blocks.has_forms(timeline.step(p), self._rows(p)) for p in users)
        improved = False
        for arrangement in Arrangement if has_forms else [Arrangement.BRICKS]:
            is_current = all(self.storages[buffer].arrangement is arrangement for buffer in buffers)
            if is_current or not all(self._allows(buffer, arrangement) for buffer in buffers):
                continue
            changes = self._rearranged(buffers, arrangement)
            growth = self._growth(changes)
            fits = all(extra <= self._spare[position] for position, extra in growth.items())
            if fits and self._cycles(users, changes) < self._cycles(users, {}) * _WORTHWHILE:
                improved = True
                self.storages |= changes
                for position, extra in growth.items():
                    self._spare[position] -= extra
        return improved

    def _rearranged(self, buffers: list[Buffer], arrangement: Arrangement) -> dict[Buffer, Storage]:
        return {buffer: self.storages[buffer]._replace(arrangement=arrangement) for buffer in buffers}

    def _allows(self, buffer: Buffer, arrangement: Arrangement) -> bool:
        if arrangement is Arrangement.DENSE:  # which cannot wrap around
            ring = self._group_at[self._timeline.first[buffer]].ring(buffer)
            return ring is None or ring.transient or not self.storages[buffer].ring
        if buffer.grid is None or (buffer.grid.width == 1 and arrangement is Arrangement.BRICKS):
            return False
        if arrangement is Arrangement.PLANES and not buffer.may_be_planes:
            return False
        keeps_rows = arrangement is Arrangement.BRICKS and buffer.grid.depth % BRICK_DEPTH == 0
        return keeps_rows or buffer not in self._fixed_rows

    def _growth(self, changes: dict[Buffer, Storage]) -> dict[int, int]:
        """The bytes of SRAM that some changes would add, at each position that they affect."""
        growth: dict[int, int] = defaultdict(int)
        for buffer, storage in changes.items():
            extra = storage.size(buffer) - self.storages[buffer].size(buffer)
            if extra and storage.region == self._placement.sram_region:
                first, last = self._timeline.first[buffer], self._timeline.last[buffer]
                for position in range(self._group_at[first].start, self._group_at[last].stop):
                    growth[position] += extra
        return growth

    def _cycles(self, positions: list[int], changes: dict[Buffer, Storage]) -> float:
        """The cycles of the steps at some positions after some changes, with buffered weights."""
        total = 0.0
        for position in positions:
            step = self._timeline.step(position)
            storages = tuple(
                changes.get(a.buffer) or self.storages.get(a.buffer) or self._placement.whole(a.buffer)
                for a in step.accesses
            )
            total += self._blocks.step_cycles(
                step, storages, self._placement.sram_region, self._rows(position)
            )
        return total

    def _rows(self, position: int) -> int:
        """The height of the stripes at a position, or 0 if its step runs whole."""
        cascade = self._group_at[position].cascade
        return cascade.paces[position].rate if cascade else 0
