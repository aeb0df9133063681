"""The data sheet of the Ethos-U85: a computing primitive that obeys it is one kernel, or one DMA.

It admits only what Vela's streams are known to compute exactly, which is less than the registers can say.
"""

from macloom_codegen.graph import Array, Node, primitive_rules
from macloom_codegen.graph.primitive_rules import Rules, rule
from macloom_codegen.graph.primitives import (
    COMPARISONS,
    COMPUTING,
    NARROW,
    POOLS,
    RESIZES,
    SUMS,
    WEIGHTED,
    Aligned,
    Arithmetic,
    Gains,
    Primitive,
    Rescaled,
    RoundingMode,
    Scale,
    arithmetic,
    feature_maps,
)
from macloom_codegen.targets import data_sheet
from macloom_simulator.isa.ops import RESIZE_FRACTION_BITS
from macloom_simulator.isa.u85.limits import ARG_MAX_WINDOW, LIMITS, RESIZE_OUTPUTS, RESIZE_STEP
from macloom_simulator.isa.u85.weights import multiplier_bits

WIDE_ACCUMULATOR_BITS = 48
ROUNDS_TWICE_ABOVE = 31  # up to this shift, double rounding is natural rounding
MOST_GATHERED = (1 << 16) - 1  # what the size registers of a DMA can count
_SCALING = WEIGHTED | SUMS | RESIZES | {
    Primitive.AVERAGE_POOL, Primitive.REDUCE_SUM, Primitive.MATMUL,
    Primitive.MUL, Primitive.ABS, Primitive.LRELU,
}  # fmt: skip


def holds_bias(bias: Array, bits: int) -> bool:
    return int(bias.min()) >= -(1 << (bits - 1)) and int(bias.max()) < (1 << (bits - 1))


def suits_wide_accumulators(scales: tuple[Scale, ...]) -> bool:
    """Whether every multiplier fits the 15 bits that the bias of 48-bit accumulators leaves for it."""
    return not any(scale.multiplier >> multiplier_bits(WIDE_ACCUMULATOR_BITS) for scale in scales)


@rule(COMPUTING, "An input of 16 bits must have zero point 0.")
def input_zero_points(node: Node) -> bool:
    pairs = zip(feature_maps(node), arithmetic(node).input_zero_points, strict=False)
    return not any(point for tensor, point in pairs if tensor.dtype == "int16")


@rule(COMPUTING, "An output of 16 bits must have a zero point of -128 to 127.")
def output_zero_point(node: Node) -> bool:
    return node.output.dtype != "int16" or -128 <= arithmetic(node).output_zero_point <= 127


@rule(COMPUTING, "There is no clamp after the built-in tanh and sigmoid.")
def unclamped_function(node: Node) -> bool:
    return not (arithmetic(node).function and arithmetic(node).clamp)


@rule(COMPUTING, "Rounding towards zero is not used.")
def _rounding(node: Node) -> bool:
    return arithmetic(node).rounding != RoundingMode.TRUNCATE


@rule(WEIGHTED | POOLS, "Upscaling is not used.")
def _no_upscaling(node: Node) -> bool:
    return arithmetic(node).window.upscale is None


@rule(
    WEIGHTED | RESIZES | {Primitive.AVERAGE_POOL, Primitive.ARG_MAX, Primitive.MATMUL, Primitive.LRELU},
    "Convolutions, matrix products, averages, resizes, arg-max and LRELU read 8 or 16 bits.",
)
def _narrow_input(node: Node) -> bool:
    return node.input(0).dtype in NARROW


@rule(WEIGHTED, "A bias must fit 32 bits, or 48 if every multiplier fits 15.")
def _bias(node: Node) -> bool:
    bias = node.input(2).value
    return holds_bias(bias, LIMITS.bias_bits) or (
        holds_bias(bias, WIDE_ACCUMULATOR_BITS) and suits_wide_accumulators(arithmetic(node).scales)
    )


@rule(
    COMPUTING - _SCALING,
    "Only convolutions, products, sums, averages, resizes, ABS and LRELU can scale their results.",
)
def _unscaled(node: Node) -> bool:
    return arithmetic(node).scales == (Scale(),)


@rule({Primitive.MUL}, "A MUL of int32 can shift its result, but not multiply it.")
def _shift_only(node: Node) -> bool:
    return node.input(0).dtype != "int32" or arithmetic(node).scales[0].multiplier == 1


@rule(
    {Primitive.CLZ, Primitive.SHL, Primitive.LSR, Primitive.DIV},
    "CLZ, SHL, LSR and DIV read and write int32.",
)
def _wide_only(node: Node) -> bool:
    return node.input(0).dtype == node.output.dtype == "int32"


@rule(COMPUTING, "Only ADD, SUB and comparisons scale their operands, which must have 8 or 16 bits.")
def _operand_scales(node: Node) -> bool:
    operands = arithmetic(node).operands
    if node.op not in SUMS | COMPARISONS or node.input(0).dtype not in NARROW:
        return operands == Gains()
    if isinstance(operands, Aligned):
        scales = [operands.scale]
    elif isinstance(operands, Rescaled):
        scales = [Scale(multiplier, shift - operands.left_shift) for multiplier, shift in operands[:2]]
    else:
        scales = list(map(Scale, operands))
    return all(data_sheet.scale_fits(scale, LIMITS) for scale in scales)


@rule(
    SUMS | {Primitive.LRELU}, "The scale of an operand, or the slope of an LRELU, must round as TFLite does."
)
def _operand_rounding(node: Node) -> bool:
    a = arithmetic(node)
    if isinstance(a.operands, Aligned):
        return _is_double(a.operands.rounding, a.operands.scale)
    return node.op in SUMS or _is_double(a.rounding, a.scales[0])


def _is_double(rounding: RoundingMode, scale: Scale) -> bool:
    return rounding == RoundingMode.DOUBLE or (
        rounding == RoundingMode.NATURAL and scale.shift <= ROUNDS_TWICE_ABOVE
    )


@rule(
    {Primitive.ARG_MAX},
    f"An arg-max searches one row of up to {ARG_MAX_WINDOW} columns, and gives int32 or int64.",
)
def _arg_max(node: Node) -> bool:
    a, (height, width) = arithmetic(node), arithmetic(node).window.size
    is_plain = a == Arithmetic(window=a.window) and a.table is None and not any(a.window.padding)
    return is_plain and height == 1 and width <= ARG_MAX_WINDOW and node.output.dtype in ("int32", "int64")


@rule(
    RESIZES,
    f"A resize steps by under {RESIZE_STEP} pixels, in parts of at least 1/{RESIZE_OUTPUTS}, and starts "
    "before its second column. Its blends must fit 32 bits, and it can shift its result once, but not "
    "multiply it.",
)
def _resize(node: Node) -> bool:
    a = arithmetic(node)
    (multiplier, shift), (rows, columns) = a.scales[0], a.window.ratios
    steps = all(n <= RESIZE_OUTPUTS and d < n * RESIZE_STEP for n, d, _ in (rows, columns))
    total = rows.outputs * columns.outputs if node.op == Primitive.BILINEAR else 1
    fits = total << (8 * node.input(0).numpy_type.itemsize) <= 1 << 31
    rounds_once = a.rounding != RoundingMode.DOUBLE or shift <= ROUNDS_TWICE_ABOVE
    shifts = multiplier == 1 and shift + RESIZE_FRACTION_BITS <= LIMITS.shift and rounds_once
    return steps and columns.offset < columns.outputs and fits and shifts and a.input_zero_points == (0,)


@rule({Primitive.GATHER}, f"A gather takes up to {MOST_GATHERED} indices.")
def _gather(node: Node) -> bool:
    return node.input(1).size <= MOST_GATHERED


RULES = Rules(
    *data_sheet.feature_map_rules(COMPUTING, LIMITS),
    input_zero_points,
    output_zero_point,
    primitive_rules.table_fits_output,
    primitive_rules.function_gives_int16,
    unclamped_function,
    _rounding,
    _narrow_input,
    _no_upscaling,
    *data_sheet.window_rules(LIMITS),
    _bias,
    primitive_rules.pool_channels_match,
    data_sheet.padded_average(LIMITS),
    primitive_rules.has_no_window,
    primitive_rules.operands_broadcast,
    primitive_rules.matrices_match,
    primitive_rules.resize_stays_within,
    primitive_rules.gather_only_moves,
    _unscaled,
    _shift_only,
    _wide_only,
    _operand_scales,
    _operand_rounding,
    _arg_max,
    _resize,
    _gather,
    *data_sheet.INDEXING_RULES,
)
