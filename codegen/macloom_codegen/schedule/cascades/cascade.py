"""Cascades: consecutive steps that advance together, a stripe of rows at a time.

A cascade runs in rounds, and in each round every step makes its next stripe. By the end of round r a step
has made `rate * r + head_start` rows, clamped to its height. The last step has no head start, and every other
has just the head start that its readers need. Two things follow from those numbers in closed form: the rows
that a ring must hold, and how closely a result may follow a source through memory.

Take two 3x3 convolutions with a row of padding, A and then B, at two rows a round. After round r, B has made
2r rows, for which it has read 2r + 1 of A's. So A has rate 2 and head start 1. In round r, B reads A's rows
from 2r - 3 up to 2r + 1, so a ring of four rows serves for a tensor of any height.

A stride doubles the rate of all that comes before it, and so widens their rings. In a *fine* cascade the last
step waits instead: it has a `period`, and makes a row only in every so many rounds. A stride then halves the
period of the steps before it, which still make one row at a time.

An upward cascade is the same with every feature map turned upside down.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from macloom_codegen.emit.scheduled import ALIGNMENT, Access, Buffer, Step
from macloom_codegen.graph.primitives import Primitive
from macloom_codegen.schedule.network.timeline import Timeline
from macloom_simulator.support.integers import ceil_div, round_up


class Pace(NamedTuple):
    """How a step advances through its output rows. Rounds may be negative, for a step that starts early."""

    rate: int  # rows in each stripe
    head_start: int  # rows by the end of round 0
    height: int
    period: int = 1  # it makes a stripe in the rounds that are multiples of this

    def done(self, round_: int) -> int:
        """The rows that are made by the end of a round."""
        return min(max(self.rate * (round_ // self.period) + self.head_start, 0), self.height)

    def rounds(self) -> range:
        """The rounds in which the step makes some rows."""
        first, last = -self.head_start // self.rate + 1, ceil_div(self.height - self.head_start, self.rate)
        return range(first * self.period, last * self.period + 1, self.period)


class Ring(NamedTuple):
    """A rolling buffer: room for some rows of a buffer, with row r kept at `(r - phase) % rows`."""

    rows: int
    phase: int
    transient: bool  # holds nothing from one round to the next, so it never wraps and can share memory


class _Reach(NamedTuple):
    """The rows of a feature map that a step touches for given output rows, and where they lie in the buffer.

    Output rows [a, b) touch rows [(a * stride + before) / upscale, (b * stride + after) / upscale), rounded
    outwards. Those outside the feature map are padding.
    """

    stride: int
    before: int
    after: int
    upscale: int
    first_row: int  # the row of the buffer that is the feature map's row 0
    first_byte: int
    pitch: int
    row_bytes: int

    def start(self, row: int) -> int:
        """The first row that is touched for the output rows from `row` on."""
        return (row * self.stride + self.before) // self.upscale

    def stop(self, row: int) -> int:
        """The end of the rows that are touched for the output rows before `row`."""
        return ceil_div(row * self.stride + self.after, self.upscale)


class _Demand(NamedTuple):
    """The rows of a buffer that a cascade uses in round 0, in which every step takes its turn."""

    advance: int  # rows in each period of the cascade; 0 when its readers cannot be served stripe by stripe
    needed: int  # the end of the rows that are read
    oldest: int  # the first row that is read or written
    newest: int  # the end of the rows that are read or written


def can_stripe(step: Step | None) -> bool:
    """Whether a step may be part of a cascade. None stands for a host operator, which may not."""
    if (
        step is None
        or step.output.buffer.tensor.is_variable
        or step.op in (Primitive.MATMUL, Primitive.GATHER)
    ):
        return False
    window = step.arithmetic.window
    return max(window.padding[0], window.padding[2]) < window.extent[0]  # no stripe may be all padding


class Cascade:
    """The paces and rings of the steps at positions [start, stop), which take turns in rounds.

    Its last step makes `rate` rows in every `period` rounds. It starts empty and grows backwards, since a
    step's pace follows from those of its readers. Growing changes no pace, so the steps from any later start
    form a cascade too.
    """

    def __init__(
        self, timeline: Timeline, stop: int, rate: int, period: int = 1, upward: bool = False
    ) -> None:
        self.timeline, self.start, self.stop = timeline, stop, stop
        self.rate, self.period, self.upward = rate, period, upward
        self.paces: dict[int, Pace] = {}
        self.rings: dict[Buffer, Ring] = {}
        self._demands: dict[Buffer, _Demand] = {}
        self._written_late: set[Buffer] = set()  # written after their last reader here, so never rings
        self._gaps: dict[tuple[int, int, Buffer], int] = {}

    def grow(self) -> bool:
        """Take in the step before the first if it can keep pace, and return whether it could."""
        timeline, position = self.timeline, self.start - 1
        if position < 0 or timeline.segments[position] is not timeline.segments[self.stop - 1]:
            return False
        step = timeline.steps[position]
        pace = self._pace(step) if step and can_stripe(step) else None
        if step is None or pace is None:
            return False
        self.start, self.paces[position] = position, pace
        self._note_write(step, pace)
        for link, access in step.reads:
            self._note_read(link, access, pace)
        return True

    def _pace(self, step: Step) -> Pace | None:
        """The pace at which a step stays just ahead of its readers, or None if there is none."""
        height, demand = step.output.shape.height, self._demands.get(step.output.buffer)
        if demand is None:  # nothing here reads it, so it only has to finish with the others
            ratio = height / self.timeline.step(self.stop - 1).output.shape.height
            advance, head_start = math.ceil(self.rate * 2.0 ** round(math.log2(ratio))), 0
        elif demand.advance:
            advance, head_start = demand.advance, demand.needed - self._reach(step, step.output).first_row
        else:
            return None
        stripes, window = math.gcd(advance, self.period), step.arithmetic.window
        rate = advance // stripes
        if self.period > 1 and (window.ratios or window.upscale):
            return None  # its writer would have to go more slowly than it does
        if window.ratios and rate * window.ratios[0].inputs % window.ratios[0].outputs:
            return None  # each round must move on by whole rows of the input
        if window.upscale:  # there is no phase register: each stripe must start on an even upscaled row
            if rate % 2 or window.stride[0] > 1:
                return None
            head_start += (head_start + window.padding[0] + (height if self.upward else 0)) % 2
        return Pace(rate, head_start, height, self.period // stripes)

    def _note_write(self, step: Step, pace: Pace) -> None:
        """Add a step's writes to the demand on its output, and make that a ring if it lives only here.

        All users of the buffer advance at one rate, so the rows in use during round r are those of round 0,
        moved on by r * rate. They are `newest - oldest` consecutive rows, which therefore fall on different
        rows of a ring of that size. Clamping at the top and the bottom only leaves some out. If the span is
        a single stripe, nothing outlives a round, and the phase puts each stripe at the start of the ring.

        A writer's period divides those of its readers. So in a round that some users sit out, the newest row
        is no further on than an even advance would put it, and the oldest in use is no further back.
        """
        buffer, timeline = step.output.buffer, self.timeline
        if buffer not in self._demands:
            self._written_late.add(buffer)
            return
        demand, newest = self._demands[buffer], self._reach(step, step.output).first_row + pace.head_start
        demand = self._demands[buffer] = demand._replace(
            oldest=min(demand.oldest, newest - pace.rate), newest=max(demand.newest, newest)
        )
        internal = timeline.first[buffer] == self.start and timeline.last[buffer] < self.stop
        if internal and not buffer.shared and buffer not in self._written_late:
            rows = demand.newest - demand.oldest
            phase = buffer.rows - demand.newest if self.upward else demand.newest
            if rows < buffer.rows and (rows == pace.rate or buffer.grid):  # only bricks can wrap around
                self.rings[buffer] = Ring(rows, phase % rows, rows == pace.rate)

    def _note_read(self, step: Step, access: Access, pace: Pace) -> None:
        """Add a step's reads to the demand on one input. Readers at different rates cannot share a writer."""
        reach = self._reach(step, access, reading=True)
        rows = pace.rate * (self.period // pace.period)
        advance = rows * reach.stride // reach.upscale if access.buffer.pitch else 0
        needed = reach.first_row + reach.stop(pace.head_start)
        demand = _Demand(advance, needed, reach.first_row + reach.start(pace.head_start - pace.rate), needed)
        other = self._demands.get(access.buffer, demand)
        self._demands[access.buffer] = _Demand(
            advance if advance == other.advance else 0,
            max(needed, other.needed),
            min(demand.oldest, other.oldest),
            max(needed, other.newest),
        )

    def _reach(self, step: Step, access: Access, reading: bool = False) -> _Reach:
        """The reach of one of a step's accesses, counted from the buffer's end in an upward cascade."""
        buffer, height, window = access.buffer, access.shape.height, step.arithmetic.window
        stride, before, after, upscale = 1, 0, 0, 1
        if reading and step.is_elementwise and height < step.output.shape.height:  # one row, broadcast
            stride, after = 0, 1
        elif reading and window.ratios:  # the row at or before each output, and the one after it
            upscale, stride, before = window.ratios[0]
            after = before - stride + upscale + 1
        elif reading:
            stride, before, upscale = window.stride[0], -window.padding[0], 2 if window.upscale else 1
            after = before + window.extent[0] - stride
        if buffer.pitch:  # whole rows, so that it holds for bricks too
            first_row, pitch, row_bytes = access.offset // buffer.pitch, buffer.pitch, buffer.pitch
            first_byte = first_row * pitch
        else:
            first_row, first_byte, pitch, row_bytes = 0, access.offset, access.stride_y, access.row_bytes
        if self.upward:
            slack = height * upscale - step.output.shape.height * stride
            before, after = slack - after, slack - before
            first_row = buffer.rows - first_row - height
            first_byte = round_up(buffer.size, ALIGNMENT) - first_byte - (height - 1) * pitch - row_bytes
        return _Reach(stride, before, after, upscale, first_row, first_byte, pitch, row_bytes)

    def gap(self, source: Buffer, result: Buffer, start: int) -> int:
        """The bytes by which `result` must begin below `source`, to overwrite no row before its last use.

        It holds for the steps from `start` on. In an upward cascade, `result` must end so far above.
        """
        readers = [position for position in self.timeline.readers[source] if position >= start]
        writers = [position for position in self.timeline.writers[result] if position < self.stop]
        gaps = (self._pair_gap(reader, writer, source) for reader in readers for writer in writers)
        return round_up(max(gaps, default=0), ALIGNMENT)

    def _pair_gap(self, reader: int, writer: int, source: Buffer) -> int:
        """The gap that the steps at two positions need. One that writes backwards can overlap nothing."""
        if (reader, writer, source) not in self._gaps:
            step, written = self.timeline.step(reader), self.timeline.step(writer)
            writes = self._reach(written, written.output)
            reads = [
                self._reach(link, access, reading=True)
                for link, access in step.reads
                if access.buffer is source
            ]
            backwards = min(written.output.strides) < 0
            self._gaps[reader, writer, source] = (
                written.output.buffer.size
                if backwards
                else max(
                    _gap(read, self.paces[reader], writes, self.paces[writer], int(reader >= writer))
                    for read in reads
                )
            )
        return self._gaps[reader, writer, source]

    def stripes(self, start: int) -> Iterator[tuple[int, range]]:
        """The position and the output rows of each stripe of the steps from `start` on, in running order."""
        paces = {position: self.paces[position] for position in range(start, self.stop)}
        for round_ in sorted({round_ for pace in paces.values() for round_ in pace.rounds()}):
            for position, pace in paces.items():
                low, high = pace.done(round_ - 1), pace.done(round_)
                if low < high:
                    yield (
                        position,
                        range(pace.height - high, pace.height - low) if self.upward else range(low, high),
                    )


def _gap(reads: _Reach, reader: Pace, writes: _Reach, writer: Pace, lag: int) -> int:
    """The most by which the bytes written so far pass the first byte that is still to be read.

    Both count from the start of their own buffers. In round r the writer gets as far as its `done(r)`. The
    reader has then finished round r - lag: `lag` is 0 if it comes before the writer, and otherwise 1.

    Only the writer's rounds matter, up to the last with something left to read. Over those, the end of the
    written bytes rises evenly, but for a last stripe that is short, so it is concave in r. The first
    unread byte stays put while the reader waits or reads padding, and then rises evenly, so it is convex.
    (Resizing divides the rows, but a round moves on by whole ones, so rounding leaves the slope alone.) Their
    difference is thus concave, and straight but for those two bends. Its maximum is at an end of the range,
    or in a round next to a bend: a few rounds to try, whatever the height.

    With periods, that holds among rounds which are a common multiple of the two apart. So all the writer's
    rounds within that distance of an end or a bend are tried.
    """
    writing, period = writer.rounds(), writer.period
    first, last = writing[0], min(writing[-1], reader.rounds()[-1] - 1 + lag)
    padding = max(-reads.before // max(reads.stride, 1), 0)  # the rows of output whose windows start in it
    reader_moves = (padding - reader.head_start) // reader.rate * reader.period + lag
    near, gap = math.lcm(reader.period, period), 0
    for point in {first, last, reader_moves}:
        for round_ in range(max(round_up(point - near, period), first), min(point + near, last) + 1, period):
            written = writes.first_byte + (writer.done(round_) - 1) * writes.pitch + writes.row_bytes
            unread = reads.first_byte + max(reads.start(reader.done(round_ - lag)), 0) * reads.pitch
            gap = max(gap, written - unread)
    return gap
