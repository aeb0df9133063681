"""Every way to run a stretch of steps as one group, with the SRAM that it needs."""

from collections.abc import Iterator
from typing import NamedTuple

from macloom_codegen.emit.scheduled import Buffer, Step, Storage
from macloom_codegen.schedule.cascades.cascade import Cascade, Ring, can_stripe
from macloom_codegen.schedule.cascades.placement import BufferPlacement
from macloom_codegen.schedule.network.timeline import Timeline
from macloom_simulator.support.integers import ceil_div

LONGEST_CASCADE = 48  # steps in a cascade; a softmax has about thirty
_MOST_ROUNDS = 256  # each stripe costs flash, for its commands
# The heights of stripe that are tried: 1, 2, 3, 4, 6, 8, 12 and so on.
_RATES = tuple(sorted({factor << shift for factor in (1, 3) for shift in range(16)}))
_FINE_PERIOD = 24  # of a fine cascade, which keeps stripes of one row through three strides of 2 and one of 3


class Overlap(NamedTuple):
    """A result that may take over the memory of a source that its group is the last to read.

    A whole elementwise step does so in place, at the same address. In a cascade the result starts a gap
    below the source, and grows into the rows that are finished with.
    """

    source: Buffer
    result: Buffer
    saving: int  # the bytes that the two share


class Group(NamedTuple):
    """The positions [start, stop) of a timeline, run as one: a cascade, or one step or host operator."""

    start: int
    stop: int
    memory: int  # the most bytes of SRAM that feature maps take while it runs
    cascade: Cascade | None = None  # which may reach further back than `start`
    overlap: Overlap | None = None

    @property
    def positions(self) -> range:
        return range(self.start, self.stop)

    def ring(self, buffer: Buffer) -> Ring | None:
        """The ring of a buffer that lives only within this group, if it has one."""
        if self.cascade is None or buffer not in self.cascade.rings:
            return None
        return self.cascade.rings[buffer] if self.cascade.timeline.first[buffer] >= self.start else None

    def storage(self, buffer: Buffer, placement: BufferPlacement) -> Storage:
        ring = self.ring(buffer)
        return placement.rolling(buffer, ring) if ring else placement.whole(buffer)


class Cascades:
    """The cascades of a timeline, found on demand. They are the same wherever the buffers are placed."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self._found: dict[tuple[int, int, int], Cascade] = {}

    def ending_at(self, stop: int, rate: int, period: int = 1) -> Cascade:
        """The cascade whose last step makes `rate` rows a period, grown as far back as it goes."""
        if (stop, rate, period) not in self._found:
            cascade = self._found[stop, rate, period] = Cascade(self.timeline, stop, rate, period)
            while stop - cascade.start < LONGEST_CASCADE and cascade.grow():
                pass
        return self._found[stop, rate, period]


def _rates(last: Step | None) -> list[int]:
    """The heights of stripe that are worth trying for the last step of a cascade."""
    if last is None or not can_stripe(last):
        return []
    height = last.output.shape.height
    return [rate for rate in _RATES if height / _MOST_ROUNDS <= rate <= ceil_div(height, 2) and rate < height]


class PossibleGroups:
    """All the groups that can be formed in one timeline, under one placement of its buffers."""

    def __init__(self, cascades: Cascades, placement: BufferPlacement) -> None:
        self.timeline, self.placement, self._cascades = cascades.timeline, placement, cascades
        storages = {buffer: placement.whole(buffer) for buffer in self.timeline.first}
        # The bytes of SRAM that each buffer takes when it is whole, and their sum at each position.
        self.sizes = {b: s.size(b) if s.region == placement.sram_region else 0 for b, s in storages.items()}
        self.live = self.timeline.live(self.sizes.__getitem__)
        self.singles = [self._single(position) for position in range(len(self.timeline.steps))]
        self.peak = max((single.memory for single in self.singles), default=0)  # if nothing is striped
        self._striped: dict[tuple[int, int], list[Group]] = {}

    def striped(self, stop: int) -> Iterator[list[Group]]:
        """The groups that are cascades and end at `stop`, for each height of stripe, the thinnest first."""
        for rate in _rates(self.timeline.steps[stop - 1]):
            if (stop, rate) not in self._striped:
                cascade = self._cascades.ending_at(stop, rate)
                self._striped[stop, rate] = [*self._suffixes(cascade), *self._finer(cascade)]
            yield self._striped[stop, rate]

    def crossing(self) -> list[int]:
        """For each position and for the end, the bytes that are alive both there and at the one before."""
        dying = (sum(self.sizes[each] for each in self.timeline.dying[p]) for p in range(len(self.live)))
        return [0, *(alive - freed for alive, freed in zip(self.live, dying, strict=True))]

    def _single(self, position: int) -> Group:
        """The group of one position alone, which works in place if it can."""
        source = self.timeline.replaceable(position)
        result = source and self.timeline.step(position).output.buffer
        if source is None or result is None or not self.sizes[source] == self.sizes[result] > 0:
            return Group(position, position + 1, self.live[position])
        overlap = Overlap(source, result, self.sizes[source])
        return Group(position, position + 1, self.live[position] - overlap.saving, None, overlap)

    def _finer(self, cascade: Cascade) -> list[Group]:
        """The groups of the fine cascade that ends like one of a row a round, where the two differ."""
        taller = [position for position, pace in cascade.paces.items() if pace.rate > 1]
        if cascade.rate > 1 or not taller:
            return []
        fine = self._cascades.ending_at(cascade.stop, 1, _FINE_PERIOD)
        return [group for group in self._suffixes(fine) if group.start <= max(taller)]

    def _suffixes(self, cascade: Cascade) -> Iterator[Group]:
        """A group for each start within a cascade from which striping saves memory, the shortest first.

        The steps take turns, so a buffer that is alive at any of their positions is needed throughout: whole,
        or as a ring if it lives only here. The exception is a transient ring, which is needed in each round
        only from its writer to its last reader. A group's memory is therefore

            the bytes needed throughout + the most transient bytes at one position - the overlap's saving.

        A buffer that is alive at some position is either alive at the last, or dies at an earlier one. So
        each step taken in at the front adds those that die there, and may turn its own output into a ring.
        """
        timeline, sizes, stop = self.timeline, self.sizes, cascade.stop
        throughout = self.live[stop - 1]
        transient = dict.fromkeys(range(cascade.start, stop), 0)
        sources: dict[Buffer, int] = {}  # the sizes of those that come from before the group and die in it
        result: Buffer | None = None  # the largest that the group makes and stores whole
        rolling = False
        for start in reversed(range(cascade.start, stop)):
            for buffer in timeline.dying[start]:
                throughout += sizes[buffer] if start < stop - 1 else 0
                if sizes[buffer] and buffer not in timeline.kept:
                    sources[buffer] = sizes[buffer]
            output = timeline.step(start).output.buffer
            sources.pop(output, None)
            if timeline.first[output] == start and output in cascade.rings:
                ring, rolling = cascade.rings[output], True
                size = self.placement.rolling(output, ring).size(output)
                throughout += (0 if ring.transient else size) - sizes[output]
                for position in range(start, timeline.last[output] + 1) if ring.transient else ():
                    transient[position] += size
            elif timeline.first[output] == start and sizes[output] > (sizes[result] if result else 0):
                result = output
            overlap = self._overlap(cascade, start, sources, result)
            if rolling or overlap:
                memory = throughout + max(transient.values()) - (overlap.saving if overlap else 0)
                yield Group(start, stop, memory, cascade, overlap)

    def _overlap(
        self, cascade: Cascade, start: int, sources: dict[Buffer, int], result: Buffer | None
    ) -> Overlap | None:
        """The overlap of `result` with the largest of `sources`, if the gap between them leaves any."""
        if result is None or not sources:
            return None
        source = max(sources, key=sources.__getitem__)
        if any(start <= writer < cascade.stop for writer in self.timeline.writers[source]):
            return None
        saving = min(self.sizes[result] - cascade.gap(source, result, start), sources[source])
        return Overlap(source, result, saving) if saving > 0 else None
