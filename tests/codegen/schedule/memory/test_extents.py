"""Plans in which buffers share their unused pieces, run on a memory whose bytes say what they hold."""

import random
from itertools import pairwise

import numpy as np

from macloom_codegen.emit.scheduled import Step
from macloom_codegen.graph import Node
from macloom_codegen.graph.primitives import Arithmetic, Primitive
from macloom_codegen.schedule.cascades.groups import Cascades, PossibleGroups
from macloom_codegen.schedule.cascades.placement import BufferPlacement
from macloom_codegen.schedule.memory.piecewise import Piecewise
from macloom_codegen.schedule.network.steps import Network, Segment
from macloom_codegen.schedule.network.timeline import Timeline
from tests.codegen.schedule.timelines import feature_map, timeline_of


def piece_by_piece(seed):
    """Three tensors, each made from the one before a few rows at a time, in almost regular order."""
    rng, steps = random.Random(seed), []
    maps = [feature_map(12, rng.choice([8, 16, 24])) for _ in range(3)]
    for source, result in pairwise(maps):
        rows = rng.choice([1, 2, 3])
        firsts = sorted(
            range(0, 12, rows), key=lambda row: row + rng.random() * 4, reverse=rng.random() < 0.3
        )
        for first in firsts:
            written = result.rows(first, rows)
            if rng.random() < 0.2:  # from the last row to the first
                written = written.rows(rows - 1, rows)._replace(stride_y=-written.stride_y)
            steps.append(Step(Primitive.CONV, (source.rows(first, rows),), written, Arithmetic()))
    return timeline_of(steps)


def offsets(access):
    return access.offset + np.tensordot(access.strides, np.indices(access.shape), 1).ravel()


def assert_nothing_is_lost(plan):
    (source,), (result,) = plan.timeline.network.inputs, plan.timeline.network.outputs
    memory, labels = np.full(plan.sram, -1), {b: 10_000 * i for i, b in enumerate(plan.storages)}

    def write(buffer, at):
        memory[plan.storages[buffer].address + at] = labels[buffer] + at

    def holds(buffer, at):
        return (memory[plan.storages[buffer].address + at] == labels[buffer] + at).all()

    write(source, np.arange(source.size))
    for step in plan.timeline.steps:
        write(step.output.buffer, offsets(step.output))
        assert holds(step.inputs[0].buffer, offsets(step.inputs[0]))
    assert holds(result, np.arange(result.size))


def test_every_step_finds_its_input_intact_and_memory_is_saved():
    saved = 0
    for seed in range(80):
        pieces = Piecewise(PossibleGroups(Cascades(piece_by_piece(seed)), BufferPlacement()))
        assert_nothing_is_lost(pieces.plan)
        assert pieces.plan.sram >= pieces.least
        saved += pieces.plan.sram < pieces.possible.peak
    assert saved > 60


def test_what_the_host_writes_is_there_from_the_start_and_what_it_reads_stays_to_the_end():
    x, y, z = (feature_map(3) for _ in range(3))
    steps = [
        Step(Primitive.CONV, (source.rows(row, 1),), result.rows(row, 1), Arithmetic())
        for source, result in ((x, y), (y, z))
        for row in range(3)
    ]
    before, after = (Segment(Node("host", [], []), [each.buffer]) for each in (x, y))
    section = Segment(Node("call", [], []), [x.buffer, y.buffer, z.buffer], steps)
    timeline = Timeline(Network([before, section, after], [], [z.buffer]), [[], steps, []])
    extents = Piecewise(PossibleGroups(Cascades(timeline), BufferPlacement())).plan.extents

    def rows(tensor):
        spans = extents[tensor.buffer].values()
        return [(span.start // tensor.stride_y, span.stop // tensor.stride_y) for span in spans]

    assert rows(x) == [(0, 3), (0, 3), (1, 3), (2, 3)]
    assert rows(y) == [(0, 1), (0, 2), *[(0, 3)] * 5]
