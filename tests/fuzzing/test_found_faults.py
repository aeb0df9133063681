"""Faults that `macloom fuzz` has found in the compiler, each over its whole kind."""

import numpy as np
import pytest

import macloom

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("micro_block", ["2x1x8", "4x2x8", "2x4x16"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_blocks_are_whole_micro_blocks_in_the_least_shram(micro_block, dtype):
    graph = macloom.GraphBuilder()
    x = graph.depthwise_conv_2d(
        graph.input((1, 4, 13, 40), dtype), RANDOM.normal(size=(1, 9, 9, 40)), dilation=(1, 2)
    )
    graph.output(graph.max_pool_2d(x, (4, 9), stride=3, padding="SAME"))
    config = macloom.load_config("u55-128", {"npu.micro_block": micro_block, "npu.shram": "12 KiB"})
    result = macloom.verify(graph, config=config, runs=1, check=True)
    assert (result.ok, result.findings) == (True, [])


@pytest.mark.parametrize("zero_point", [127, -128, 40, 0])
def test_svdf_state_wraps_as_in_tflite_micro(zero_point):
    graph = macloom.GraphBuilder()
    x, state = graph.input((4, 2), scale=0.125), graph.variable((4, 6), scale=0.05, zero_point=zero_point)
    features, taps = (
        graph.constant(RANDOM.integers(-127, 128, (3, 2)), "int8", scale=0.01) for _ in range(2)
    )
    bias = graph.constant([0, 0, 0], scale=0.05 * 0.01)
    graph.output(graph.operator("SVDF", [x, features, taps, bias, state], rank=1, scale=0.2, zero_point=0))
    assert macloom.verify(graph, runs=4).ok
