"""Operators that keep their state in variable tensors. Time is unrolled."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from macloom_codegen.graph import Array, Node, Tensor
from macloom_codegen.graph.primitives import Arithmetic, BuiltInFunction, Primitive, RoundingMode, Scale
from macloom_codegen.graph.quantisation import codes
from macloom_codegen.lowering.builder import Builder, Shape
from macloom_codegen.lowering.decompose.maps import convert, elementwise, look_up
from macloom_codegen.lowering.decompose.products import centred_weights
from macloom_codegen.lowering.decompose.reductions import reduce_sum
from macloom_codegen.lowering.decompose.windows import Filter, dense
from macloom_codegen.lowering.limits import constant, first, narrow, quantised
from macloom_codegen.lowering.registry import guard, lowering
from macloom_codegen.lowering.tflite.convolution import small_weights
from macloom_codegen.lowering.tflite.scaling import scales, scaling_64
from macloom_codegen.reference.fixed_point import quantise_multiplier
from macloom_codegen.reference.tflite.recurrent import (
    BIASES,
    CELL,
    GATE_INPUT_SCALE,
    GATE_SCALE,
    HIDDEN,
    INPUT_WEIGHTS,
    RECURRENT_WEIGHTS,
    cell_limit,
    gate_multiplier,
)
from macloom_codegen.reference.tflite.tables import sigmoid_int16

_PARAMETERS = (*INPUT_WEIGHTS, *RECURRENT_WEIGHTS, *BIASES)
_ADMIT, _KEEP, _CANDIDATE, _EMIT = _GATES = range(4)
# A gate's sum has 12 fraction bits, and the built-in functions take units of 1 / (3 * 2^12).
_TANH = Arithmetic(scales=(Scale(3),), function=BuiltInFunction.TANH, rounding=RoundingMode.NATURAL)
# TFLite saturates a gate's sum. The sigmoid only rises, so a clamp after it is the same; tanh is flat there.
_LOWEST, _HIGHEST = sigmoid_int16(3 * np.array([-32768, 32767])).tolist()
_SIGMOID = replace(_TANH, function=BuiltInFunction.SIGMOID, clamp=(_LOWEST, _HIGHEST))

Source = tuple[Tensor, list[Filter]]  # a vector, and its weights for each gate


def plain_cell(node: Node) -> object:
    """There must be no peepholes, projection, layer normalisation or coupled gates."""
    given = {index for index, operand in enumerate(node.inputs) if operand}
    odd = given ^ {0, *_PARAMETERS, HIDDEN, CELL}
    return first(f"operand {i} is {'given' if i in given else 'left out'}" for i in sorted(odd))


def matching_gates(node: Node) -> object:
    """Input and output must have three axes, and each gate weights and a bias that match them."""
    x, y = node.input(0).shape, node.output.shape
    if len(x) != 3 or len(y) != 3:
        return f"{list(x)} to {list(y)}"
    depth, units = x[2], y[2]
    shapes = {INPUT_WEIGHTS: (units, depth), RECURRENT_WEIGHTS: (units, units), BIASES: (units,)}
    return first(_mismatches((node.input(i), shape) for slots, shape in shapes.items() for i in slots))


def _mismatches(wanted: Iterable[tuple[Tensor, Shape]]) -> Iterator[str]:
    for tensor, shape in wanted:
        if tensor.shape != shape:
            yield f"'{tensor.name}' is {list(tensor.shape)}"


_LIMITS = (narrow, quantised, small_weights)


@guard
def _own_state(b: Builder, state: Tensor) -> object:
    """The state of an LSTM or SVDF must be a variable that nothing else uses.

    A store takes effect only when its section ends.
    """
    return None if state.is_variable and b.graph.is_private(state) else f"'{state.name}'"


@lowering(
    "UNIDIRECTIONAL_SEQUENCE_LSTM",
    limits=[plain_cell, constant("weights and biases", *_PARAMETERS), *_LIMITS, matching_gates],
)
def lstm(b: Builder, node: Node) -> Tensor:
    """Seventeen operations for each time step, or about ten if there is SRAM to join the gates' products."""
    x, time = node.input(0), 0 if node.attrs["time_major"] else 1
    batch, units = x.shape[1 - time], node.output.shape[2]
    states = node.input(HIDDEN), node.input(CELL)
    for state in states:
        _own_state(b, state)
    hidden, cell = (b.reshape(state, (batch, units)) for state in states)
    from_input = [_weights(node, x, INPUT_WEIGHTS[gate], node.input(BIASES[gate]).value) for gate in _GATES]
    from_hidden = [_weights(node, states[0], RECURRENT_WEIGHTS[gate]) for gate in _GATES]
    pieces = []
    for step in range(x.shape[time]):
        now = {time: range(step, step + 1)}
        gate = partial(_gate, b, (b.select(x, now), from_input), (hidden, from_hidden))
        hidden, cell = _time_step(b, node, gate, cell)
        pieces.append((hidden, now))
    b.store(states[0], hidden)
    b.store(states[1], cell)
    return b.assemble(node.output.shape, pieces)


def _weights(node: Node, x: Tensor, position: int, bias: Array | None = None) -> Filter:
    """The filter that takes x to its part of a gate's sum, with the weights at an operand's position."""
    stored = node.input(position)
    multiplier = gate_multiplier(x, stored)
    arithmetic = Arithmetic((x.zero_point,), scales=scales(multiplier))
    arithmetic = scaling_64(arithmetic, multiplier) if x.dtype == "int16" else arithmetic
    return Filter(Primitive.CONV, "int16", arithmetic, centred_weights(stored.value, stored.zero_point), bias)


def _gate(b: Builder, new: Source, old: Source, gate: int) -> Tensor:
    """The value of one gate. They are made one at a time, so that the sums of the others take no memory."""
    terms = [dense(b, x, filters[gate]) for x, filters in (new, old)]
    return elementwise(b, Primitive.ADD, terms, "int16", _TANH if gate == _CANDIDATE else _SIGMOID)


def _time_step(b: Builder, node: Node, gate: Callable[[int], Tensor], cell: Tensor) -> tuple[Tensor, Tensor]:
    """The hidden state and the cell after one time step."""
    state, cell_scale, limit = node.input(HIDDEN), node.input(CELL).scale, cell_limit(node)

    def product(x: Tensor, y: Tensor, scale: float, dtype: str = "int16", zero_point: int = 0) -> Tensor:
        arithmetic = Arithmetic(scales=scales(quantise_multiplier(scale)), output_zero_point=zero_point)
        return elementwise(b, Primitive.MUL, [x, b.reshape(y, x.shape)], dtype, arithmetic)

    admitted = product(gate(_ADMIT), gate(_CANDIDATE), GATE_SCALE**2 / cell_scale)
    kept = product(gate(_KEEP), cell, GATE_SCALE)
    cell = elementwise(
        b, Primitive.ADD, [kept, admitted], "int16", Arithmetic(clamp=(-limit, min(limit, 32767)))
    )
    emit, shift = gate(_EMIT), round(math.log2(cell_scale / GATE_INPUT_SCALE))
    squashed = convert(b, cell, "int16", replace(_TANH, scales=(Scale(3 << max(shift, 0), max(-shift, 0)),)))
    return product(squashed, emit, GATE_SCALE**2 / state.scale, state.dtype, state.zero_point), cell


def symmetric_state(node: Node) -> object:
    """A state of 16 bits must have zero point 0."""
    state = node.input(4)
    return state.zero_point if state.dtype != "int8" and state.zero_point else None


def matching_filters(node: Node) -> object:
    """Weights and bias must match the input's features and the output's units."""
    (batch, depth), (filters, length) = node.input(0).shape, node.input(2).shape
    units, bias = filters // node.attrs["rank"], node.optional(3)
    wanted = [
        (node.input(1), (filters, depth)),
        (node.output, (batch, units)),
        *([(bias, (units,))] if bias else []),
    ]
    return first(_mismatches([*wanted, (node.input(2), (filters, max(length, 1)))]))


@lowering("SVDF", limits=[constant("weights and bias", 1, 2, 3), *_LIMITS, symmetric_state, matching_filters])
def svdf(b: Builder, node: Node) -> Tensor:
    """A product for the features, which join the state, and a weighted sum of that."""
    x, features, taps, output = node.input(0), node.input(1), node.input(2), node.output
    state, bias, (filters, length) = node.input(4), node.optional(3), taps.shape
    _own_state(b, state)
    to_state = scales(quantise_multiplier(x.scale * features.scale / state.scale))
    arithmetic = Arithmetic((x.zero_point,), scales=to_state)
    shape = (x.shape[0], filters, length)
    latest = b.reshape(
        dense(b, x, Filter(Primitive.CONV, state.dtype, arithmetic, features.value)), (*shape[:2], 1)
    )
    if state.zero_point:  # TFLite Micro adds it after clamping, so it wraps around
        latest = look_up(b, latest, codes("int8") + b.constant(state.zero_point, "int8").value)
    older = [b.select(b.reshape(state, shape), {2: range(1, length)})] if length > 1 else []
    memory = b.concatenate([*older, latest], 2)
    b.store(state, memory)
    products = elementwise(b, Primitive.MUL, [memory, taps], "int32", Arithmetic((state.zero_point, 0)))
    by_unit = b.reshape(products, (*output.shape, node.attrs["rank"] * length))
    sums = b.reshape(reduce_sum(b, by_unit, [2], "int32"), output.shape)
    to_output = scales(quantise_multiplier(state.scale * taps.scale / output.scale))
    arithmetic = Arithmetic(scales=to_output, output_zero_point=output.zero_point)
    return convert(b, elementwise(b, Primitive.ADD, [sums, bias]) if bias else sums, output.dtype, arithmetic)
