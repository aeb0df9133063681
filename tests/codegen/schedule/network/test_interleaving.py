"""A transposition that is a convolution equals TFLite's, and beats a copy of one channel."""

import pytest

import macloom
from evidence.precedent import UNLESS_CONSERVATIVE, kinds_in
from tests.codegen.lowering.harness import assert_exact, network


def transposition(shape, order, dtype="int8"):
    return network(lambda graph, x: graph.transpose(x, order), shape, dtype=dtype)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16"])
@pytest.mark.parametrize("rows", [2, 3, 8, 9, 10, 11])
def test_any_number_of_rows_is_exact(rows, dtype):
    assert_exact(transposition((rows, 301), (1, 0), dtype))


@pytest.mark.parametrize("order", [(0, 2, 3, 1), (0, 3, 1, 2)])
def test_it_takes_under_half_the_time_of_a_copy(order):
    graph = transposition((1, 24, 24, 24), order)
    program, copy = macloom.compile(graph), macloom.compile(graph, conservative=True)
    assert macloom.Simulator(program).profile().cycles < macloom.Simulator(copy).profile().cycles / 2
    assert kinds_in(program) <= set(UNLESS_CONSERVATIVE)
