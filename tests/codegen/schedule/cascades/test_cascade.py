"""The closed forms of a cascade, against running its stripes row by row."""

from collections import defaultdict
from itertools import product

import pytest

from macloom_codegen.graph.primitives import Window
from macloom_codegen.schedule.cascades.cascade import Cascade, Pace
from tests.codegen.schedule.timelines import feature_map, random_timeline, rows_read, timeline_of, windowed

SAME_3X3 = Window((3, 3), padding=(1, 1, 1, 1))
both_directions = pytest.mark.parametrize("upward", [False, True])


def grown(timeline, rate, period=1, upward=False):
    cascade = Cascade(timeline, len(timeline.steps), rate, period, upward)
    while cascade.grow():
        pass
    return cascade


def random_cascades(upward):
    cascades = [
        grown(random_timeline(seed, resizes=seed >= 60), rate, period, upward)
        for seed in range(90)
        for rate, period in ((1, 1), (2, 1), (3, 1), (4, 1), (1, 2), (1, 24))
    ]
    return [cascade for cascade in cascades if cascade.paces]


def stripes(cascade):
    return [(cascade.timeline.step(position), rows) for position, rows in cascade.stripes(cascade.start)]


def test_the_rounds_of_a_pace_are_those_in_which_it_makes_rows():
    for pace in (Pace(*each) for each in product((1, 2, 5), range(-7, 8), (1, 6), (1, 3))):
        assert list(pace.rounds()) == [r for r in range(-50, 50) if pace.done(r) > pace.done(r - 1)]


@both_directions
def test_each_row_is_made_once_and_before_it_is_read(upward):
    for cascade in random_cascades(upward):
        made = {cascade.timeline.step(position).output.buffer: [] for position in cascade.paces}
        for step, rows in stripes(cascade):
            for access in step.inputs:
                if access.buffer in made:
                    assert set(rows_read(step, access, rows)) <= set(made[access.buffer])
            made[step.output.buffer] += rows
        assert all(sorted(rows) == list(range(buffer.rows)) for buffer, rows in made.items())


@both_directions
def test_a_ring_keeps_each_row_until_its_last_reader(upward):
    checked = 0
    for cascade in random_cascades(upward):
        held = defaultdict(dict)
        for step, rows in stripes(cascade):
            for access in step.inputs:
                if ring := cascade.rings.get(access.buffer):
                    for row in rows_read(step, access, rows):
                        assert held[access.buffer][(row - ring.phase) % ring.rows] == row
            if ring := cascade.rings.get(step.output.buffer):
                places = [(row - ring.phase) % ring.rows for row in rows]
                held[step.output.buffer] |= zip(places, rows, strict=True)
                assert not ring.transient or places == sorted(places), "it wraps"
        checked += len(cascade.rings)
    assert checked > 200


@pytest.mark.parametrize("rate", [1, 2, 3])
@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("size", [2, 3, 5])
def test_a_ring_in_a_chain_has_just_the_rows_that_one_stripe_reads(size, stride, rate):
    first = windowed(feature_map(60), SAME_3X3)
    second = windowed(first.output, Window((size, 1), (stride, 1)))
    ring = grown(timeline_of([first, second]), rate).rings[first.output.buffer]
    assert ring.rows == len(rows_read(second, first.output, range(rate)))
    assert ring.transient == (size == stride)


def test_a_fine_cascade_needs_only_a_window_of_rows_before_a_stride():
    first = windowed(feature_map(60), SAME_3X3)
    second = windowed(first.output, SAME_3X3)
    timeline = timeline_of([first, second, windowed(second.output, Window((3, 1), (2, 1)))])
    assert [ring.rows for ring in grown(timeline, 1).rings.values()] == [3, 4]
    assert [ring.rows for ring in grown(timeline, 1, period=2).rings.values()] == [3, 3]


def gap_by_rows(cascade, source, result):
    """The most by which a stripe's last byte passes the first byte that it or a later stripe reads."""

    def span(buffer, rows):  # in bytes from the end at which the cascade begins
        rows = range(buffer.rows - rows.stop, buffer.rows - rows.start) if cascade.upward else rows
        return range(rows.start * buffer.pitch, rows.stop * buffer.pitch)

    gap, unread = 0, None
    for step, rows in reversed(stripes(cascade)):
        for access in step.inputs:
            if access.buffer is source:
                start = span(source, rows_read(step, access, rows)).start
                unread = start if unread is None else min(unread, start)
        if step.output.buffer is result and unread is not None:
            gap = max(gap, span(result, rows).stop - unread)
    return gap


@both_directions
def test_the_gap_is_the_least_that_overwrites_no_unread_row(upward):
    gaps = set()
    for cascade in random_cascades(upward):
        steps = [cascade.timeline.step(position) for position in cascade.paces]
        results = [step.output.buffer for step in steps]
        for source in {access.buffer for step in steps for access in step.inputs} - set(results):
            for result in results:
                gaps.add(gap := cascade.gap(source, result, cascade.start))
                assert gap == gap_by_rows(cascade, source, result)
    assert len(gaps) > 30
