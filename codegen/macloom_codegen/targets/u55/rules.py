"""The data sheet of the Ethos-U55 and U65: a computing primitive that obeys it is one kernel."""

from macloom_codegen.graph import Node, primitive_rules
from macloom_codegen.graph.primitive_rules import Rules, rule
from macloom_codegen.graph.primitives import (
    BINARY,
    COMPUTING,
    NARROW,
    SUMS,
    UNARY,
    WEIGHTED,
    Aligned,
    Gains,
    Primitive,
    RoundingMode,
    Scale,
    UpscaleMode,
    arithmetic,
)
from macloom_codegen.targets import data_sheet
from macloom_simulator.isa.u55.limits import LIMITS

PRIMITIVES = WEIGHTED | SUMS | UNARY | {
    Primitive.MAX_POOL, Primitive.AVERAGE_POOL, Primitive.REDUCE_SUM,
    Primitive.MUL, Primitive.MIN, Primitive.MAX, Primitive.SHR, Primitive.SHL,
}  # fmt: skip
_GAIN_BITS = 16
LARGEST_UNEQUAL_GAIN = (1 << 15) - 1  # Vela goes no higher, as if the register had a sign


def _is_wide(node: Node) -> bool:
    return "int32" in (node.input(0).dtype, node.output.dtype)


@rule(COMPUTING, "A result is rounded as TFLite does, towards zero, or to the nearest with ties upwards.")
def _rounding(node: Node) -> bool:
    return arithmetic(node).rounding not in (RoundingMode.AWAY, RoundingMode.DOWN)


@rule(WEIGHTED | {Primitive.MAX_POOL, Primitive.AVERAGE_POOL}, "Convolution and pooling read 8 or 16 bits.")
def _narrow_input(node: Node) -> bool:
    return node.input(0).dtype in NARROW


@rule(WEIGHTED, f"A bias must fit {LIMITS.bias_bits} bits.")
def _bias(node: Node) -> bool:
    bias, bound = node.input(2).value, 1 << (LIMITS.bias_bits - 1)
    return int(bias.min()) >= -bound and int(bias.max()) < bound


@rule({Primitive.MAX_POOL}, "Max pooling cannot upscale with zeros.")
def _max_pool_upscale(node: Node) -> bool:
    return arithmetic(node).window.upscale != UpscaleMode.ZEROS


@rule(
    {Primitive.MIN, Primitive.MAX, Primitive.LRELU, Primitive.ABS, Primitive.MAX_POOL},
    "MIN, MAX, LRELU, ABS and max pooling take 8 or 16 bits, and keep the type.",
)
def _keeps_type(node: Node) -> bool:
    return node.input(0).dtype in NARROW and node.output.dtype == node.input(0).dtype


@rule(
    {Primitive.MIN, Primitive.MAX, Primitive.MAX_POOL, Primitive.CLZ, Primitive.SHL, Primitive.SHR},
    "MIN, MAX, CLZ, shifts and max pooling cannot scale their results.",
)
def _unscaled(node: Node) -> bool:
    return arithmetic(node).scales == (Scale(),)


@rule(
    {Primitive.CLZ, Primitive.SHL, Primitive.SHR},
    "Shifts and CLZ read and write int32; a right shift may write 8 bits.",
)
def _shift_types(node: Node) -> bool:
    written = ("int8", "uint8", "int32") if node.op == Primitive.SHR else ("int32",)
    return node.input(0).dtype == "int32" and node.output.dtype in written


@rule(BINARY | UNARY, "An elementwise operation on int32 can shift its result, but not multiply it.")
def _shift_only(node: Node) -> bool:
    a = arithmetic(node)
    return not _is_wide(node) or (a.scales[0].multiplier == 1 and a.operands == Gains())


@rule(COMPUTING, "Only ADD and SUB scale operands: both by 16 bits, or one by 32 bits and a shift.")
def _operand_scales(node: Node) -> bool:
    operands = arithmetic(node).operands
    if node.op not in SUMS:
        return operands == Gains()
    if isinstance(operands, Aligned):
        return data_sheet.scale_fits(operands.scale, LIMITS)
    return isinstance(operands, Gains) and all(0 <= gain < (1 << _GAIN_BITS) for gain in operands)


@rule(SUMS, f"Unequal gains of an ADD or a SUB are at most {LARGEST_UNEQUAL_GAIN}.")
def _unequal_gains(node: Node) -> bool:
    gains = arithmetic(node).operands
    return not isinstance(gains, Gains) or gains.a == gains.b or max(gains) <= LARGEST_UNEQUAL_GAIN


@rule({Primitive.AVERAGE_POOL}, "A 1x1 pool that widens int16 to int32 cannot scale.")
def _widening(node: Node) -> bool:
    a = arithmetic(node)
    widens = (node.input(0).dtype, node.output.dtype) == ("int16", "int32") and a.window.size == (1, 1)
    return not widens or a.scales == (Scale(),)


# The user reads the first rule that is broken, so those of any NPU take their places among these.
RULES = Rules(
    *data_sheet.feature_map_rules(PRIMITIVES, LIMITS),
    primitive_rules.table_fits_output,
    primitive_rules.function_gives_int16,
    _rounding,
    _narrow_input,
    *data_sheet.window_rules(LIMITS),
    _bias,
    primitive_rules.pool_channels_match,
    data_sheet.padded_average(LIMITS),
    _max_pool_upscale,
    primitive_rules.has_no_window,
    primitive_rules.operands_broadcast,
    _keeps_type,
    _unscaled,
    _shift_types,
    _shift_only,
    _operand_scales,
    _unequal_gains,
    _widening,
    *data_sheet.INDEXING_RULES,
)
