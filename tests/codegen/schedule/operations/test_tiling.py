"""Layers with equal weights store them once, where one stream can serve them all."""

import numpy as np
import pytest

import macloom
from tests.codegen.schedule import networks
from tests.codegen.schedule.checks import assert_exact

DEPTH = 64


def heads(inputs, size):
    """One convolution, applied to each of some inputs, which are given by height, width and type."""
    graph = macloom.GraphBuilder()
    codes = np.random.default_rng(0).integers(-127, 128, (DEPTH, size, size, DEPTH))
    for height, width, dtype in inputs:
        x = graph.input((1, height, width, DEPTH), dtype, scale=1 / 16)
        weights = graph.constant(codes, "int8", scale=1 / 128, zero_point=0)
        bias = graph.constant(np.zeros(DEPTH, np.int32), scale=1 / 2048, zero_point=0)
        graph.output(graph.conv_2d(x, weights, bias, scale=1.0))
    return graph


@pytest.mark.parametrize(("config", "goal"), [("u55-128", "size"), ("u65-256", "speed")])
def test_a_head_that_serves_maps_of_several_sizes_is_stored_once(config, goal):
    """Left to themselves, the layers would choose blocks that put the weights in different orders."""
    graph = heads([(side, side, "int8") for side in (20, 10, 5)], size=3)
    program = macloom.compile(graph, config, goal)
    assert program.flash_bytes < 1.5 * DEPTH * 3 * 3 * DEPTH
    assert_exact(graph, program)


@pytest.mark.parametrize("config", ["u55-128", "u85-128", "u85-256"])
def test_inputs_of_two_widths_may_meet_the_same_weights(config):
    """On a U85, the int16 layer may take a micro-block that the int8 layer may not."""
    graph = heads([(1, 9, "int16"), (1, 9, "int8")], size=1)
    assert_exact(graph, macloom.compile(graph, config))


def test_the_samples_of_a_batch_share_one_load_of_the_weights():
    graph = networks.Layers()
    graph.output(graph.conv(graph.conv(graph.input((8, 2, 5, 16)), 16), 16))
    direct, loaded = (macloom.compile(graph, sram=budget) for budget in (3072, 6144))
    assert macloom.Simulator(loaded).profile().cycles < macloom.Simulator(direct).profile().cycles / 2
    assert macloom.verify(graph, loaded, check=True).ok
