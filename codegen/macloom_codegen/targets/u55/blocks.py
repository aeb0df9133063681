"""The ways to present a box to an Ethos-U55 or U65 that are worth timing: traversals and blocks."""

import math
from collections.abc import Hashable
from enum import Enum, auto
from functools import lru_cache
from itertools import product

import numpy as np

from macloom_codegen.graph import Array
from macloom_codegen.targets.blocks import sides
from macloom_simulator.config.description import IFM_MICRO_DEPTH, Npu, Shape
from macloom_simulator.isa.ops import BRICK_DEPTH, FeatureMap, Kernel, Mode
from macloom_simulator.isa.u55 import shram
from macloom_simulator.isa.u55.limits import LIMITS
from macloom_simulator.isa.u55.native import native
from macloom_simulator.support.integers import round_up


class Traversal(Enum):
    """The order in which a convolution takes its weights. It is this family's `Blocking.variant`."""

    DEPTH_FIRST = auto()  # one tap at a time, over many input channels
    PART_KERNEL = auto()  # several taps at a time, over few input channels


def lanes(npu: Npu) -> int:
    """The output channels that all cores together make at once."""
    return npu.micro_block.depth * npu.cores


def depth_unit(npu: Npu) -> int:
    """The number that a block's depth is a multiple of, if the block does not hold all the channels."""
    return math.lcm(BRICK_DEPTH, lanes(npu))


def traversals(kernel: Kernel) -> tuple[Traversal, ...]:
    """Depth-first, and part-kernel too unless the window is 1x1 and deep, where Vela never has it."""
    may_pay = kernel.ifm.shape.depth <= IFM_MICRO_DEPTH or math.prod(kernel.window.taps) > 1
    return tuple(Traversal) if kernel.mode is Mode.CONV and may_pay else (Traversal.DEPTH_FIRST,)


def fitting_blocks(kernel: Kernel, depth: int | None, npu: Npu) -> Array:
    """The likely blocks of a kernel that fit in SHRAM: all of them, or those of one depth."""
    blocks = shram.fitting(kernel, npu, _even_blocks(kernel.ofm.shape, npu, depth))
    return np.compress(np.broadcast_to(leaves_room(kernel, npu, *blocks.T), len(blocks)), blocks, axis=0)


def fitting_key(kernel: Kernel) -> Hashable:
    """All of a kernel that `fitting_blocks` depends on for one NPU, which is not where its operands lie."""
    inputs = kernel.ifm.shape.depth, kernel.ifm.bits, isinstance(kernel.ifm2, FeatureMap)
    results = kernel.ofm.shape, kernel.accumulator_bits, kernel.activation.function
    return kernel.mode, kernel.window, native(kernel).part_kernel, inputs, results


def leaves_room(kernel: Kernel, npu: Npu, *block: shram.Count) -> shram.Count:
    """Whether a block of this height, width and depth keeps the room in SHRAM that Vela keeps.

    That is room for an IFM2, even in an elementwise kernel of one operand.
    """
    if not kernel.mode.is_elementwise or kernel.mode.is_binary:
        return True
    inputs, _ = shram.bank_counts(kernel, npu, *block)
    return shram.OUTPUT_BANKS + 2 * inputs <= shram.limit(kernel, npu)


@lru_cache(maxsize=4096)
def _even_blocks(ofm: Shape, npu: Npu, depth: int | None) -> Array:
    """Blocks that divide the output evenly or nearly so, and those whose sides are powers of two."""

    unit, whole = depth_unit(npu), round_up(ofm.depth, lanes(npu))
    depths = [each for each in (whole, *reversed(range(unit, whole, unit))) if each <= LIMITS.block.depth]
    heights = sides(ofm.height, npu.micro_block.height, LIMITS.block.height)
    widths = sides(ofm.width, npu.micro_block.width, LIMITS.block.width)
    return np.array(list(product(heights, widths, [depth] if depth else depths)), np.int64)
