"""The steps that copy a tensor between any two strided places. Most are 1x1 average pools."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Array, Layer, Tensor
from macloom_codegen.graph.primitives import Arithmetic, Primitive
from macloom_codegen.graph.strided import Axis, merged
from macloom_codegen.schedule.network.interleaving import interleaved
from macloom_codegen.targets.target import Target
from macloom_simulator.config.description import Config, Shape
from macloom_simulator.support.integers import ceil_div

_THIN = 8  # with fewer channels than this, most lanes idle
_PIECE, _SMALLEST_PIECE = 32 * 1024, 1024  # bytes that pass through the cache at a time
_SMALL_FILL = 256  # bytes that may as well be read from the constants


class Side(NamedTuple):
    """Where a tensor lies: element (i, j, ...) is at byte `offset + i*strides[0] + j*strides[1] + ...`."""

    buffer: Buffer
    offset: int
    strides: tuple[int, ...]


_Copy = tuple[Tensor, Side, Side]  # what is copied, from where, and to where


def copy_steps(
    tensor: Tensor, source: Side, target: Side, layers: tuple[Layer, ...], config: Config, npu: Target
) -> Iterator[Step]:
    """The steps that copy `tensor` from one side to the other, by way of new buffers where that is faster."""
    if source.buffer.tensor.is_constant:
        source = _repacked(tensor, source, target)
        if tensor.nbytes > max(source.buffer.size, _SMALL_FILL):
            # A repeated value is fetched again for each pixel, which is too slow from flash.
            nearby = Tensor(f"{tensor.name}/fill", tensor.dtype, (source.buffer.tensor.size,))
            line = Side(Buffer(nearby, nearby.nbytes), 0, (nearby.numpy_type.itemsize,))
            yield from _steps(nearby, line._replace(buffer=source.buffer), line, layers, npu)
            source = source._replace(buffer=line.buffer)
    scatters = config.placement.has_cache and not npu.reorders  # a transposed output is written in runs
    cache = config.port(config.placement.cache).size if scatters else 0
    for part, origin, destination in _through_cache(tensor, source, target, cache):
        yield from _steps(part, origin, destination, layers, npu)


def _through_cache(tensor: Tensor, source: Side, target: Side, cache: int | None) -> Iterator[_Copy]:
    """The copies that make up one. `cache` is its size: 0 if there is none, and None if it is unlimited.

    A copy that scatters single elements is slow outside the cache, so it passes through that in pieces.
    """
    element = tensor.numpy_type.itemsize
    axes = _merge(sorted(_axes(tensor, source, target), key=lambda axis: -abs(axis.strides[1])))
    # A side is far if it lies outside the cache, and has runs of adjacent elements that are worth a burst.
    runs = [
        max((axis.length for axis in axes if axis.strides[side] == element), default=1) for side in (0, 1)
    ]
    far = [
        run >= _THIN and (side.buffer.shared or (cache is not None and side.buffer.size > cache // 4))
        for run, side in zip(runs, (source, target), strict=True)
    ]
    if (
        cache == 0
        or tensor.nbytes < _SMALLEST_PIECE
        or axes[-1].strides == (element, element)
        or not any(far)
    ):
        yield tensor, source, target
        return
    piece = [axis.length for axis in axes]
    while math.prod(piece) * element > max(min((cache or _PIECE * 8) // 8, _PIECE), _SMALLEST_PIECE):
        piece[piece.index(max(piece))] = ceil_div(max(piece), 2)
    for starts in product(*(range(0, axis.length, size) for axis, size in zip(axes, piece, strict=True))):
        shape = tuple(
            min(axis.length - start, size) for axis, start, size in zip(axes, starts, piece, strict=True)
        )
        part, stops = Tensor(f"{tensor.name}/tile", tensor.dtype, shape), []
        for index, side in enumerate((source, target)):
            strides = tuple(axis.strides[index] for axis in axes)
            ends = [Side(side.buffer, side.offset + int(np.dot(starts, strides)), strides)]
            ends += [_packed_like(part, strides)] if far[index] else []
            stops += ends[::-1] if index else ends
        yield from ((part, origin, destination) for origin, destination in pairwise(stops))


def _packed_like(part: Tensor, strides: tuple[int, ...]) -> Side:
    """A new buffer with no gaps, whose axes are in the same order."""
    packed, size = [0] * len(strides), part.numpy_type.itemsize
    for axis in sorted(range(len(strides)), key=lambda axis: abs(strides[axis])):
        packed[axis], size = size, size * part.shape[axis]
    return Side(Buffer(part, size), 0, tuple(packed))


def _axes(tensor: Tensor, source: Side, target: Side) -> list[Axis]:
    """The axes of a copy, each with its stride in the source and then that in the target."""
    axes = zip(tensor.shape, source.strides, target.strides, strict=True)
    return [Axis(length, (read, write)) for length, read, write in axes]


def _repacked(tensor: Tensor, source: Side, target: Side) -> Side:
    """A constant laid out so that its channels are adjacent where the target's are."""
    element, content = tensor.numpy_type.itemsize, source.buffer.tensor.value.tobytes()
    values: Array = np.ndarray(tensor.shape, tensor.numpy_type, content, source.offset, source.strides)
    repeated = (
        read == 0 and write != element for read, write in zip(source.strides, target.strides, strict=True)
    )
    kept = values[tuple(slice(1) if axis else slice(None) for axis in repeated)].copy()
    constant = Tensor.constant(source.buffer.tensor.name, kept)
    return Side(Buffer(constant, constant.nbytes), 0, np.broadcast_to(kept, tensor.shape).strides)


def _steps(
    tensor: Tensor, source: Side, target: Side, layers: tuple[Layer, ...], npu: Target
) -> Iterator[Step]:
    """The steps of one direct copy. Elements of a type that a pool cannot take are copied as bytes."""
    axes, dtype = _axes(tensor, source, target), tensor.numpy_type
    if dtype.name not in ("int8", "uint8", *(("int16",) if npu.features.int16 else ())):
        axes, dtype = [*axes, Axis(dtype.itemsize, (1, 1))], np.dtype(np.int8)
    read, write = source.offset, target.offset
    for position, (length, strides) in enumerate(axes):
        if strides[0] < 0:  # mirroring is known to work with a negative stride on the output side
            read, write = read + (length - 1) * strides[0], write + (length - 1) * strides[1]
            axes[position] = Axis(length, (-strides[0], -strides[1]))

    *loops, rows, columns, channels = axes = _arranged(axes, dtype.itemsize, npu.reorders)
    stride_c = None if channels.strides[1] == dtype.itemsize else channels.strides[1]
    mirrored = sum(axis.length > 1 and axis.strides[1] < 0 for axis in axes[-3:])
    transposes = abs(channels.strides[1]) != dtype.itemsize
    if npu.reorders and mirrored + transposes > 1:
        middle = _halfway(tensor, source, target, mirrors=not transposes)
        yield from _steps(tensor, source, middle, layers, npu)
        yield from _steps(tensor, middle, target, layers, npu)
        return
    longest = npu.limits.dimension
    sizes = [1] * len(loops) + [longest] * 3
    for starts in product(*(range(0, axis.length, size) for axis, size in zip(axes, sizes, strict=True))):
        shape = Shape(
            *(min(axis.length - start, longest) for axis, start in zip(axes[-3:], starts[-3:], strict=True))
        )
        skipped = np.dot(starts, [axis.strides for axis in axes]).tolist()
        ifm = Access(source.buffer, shape, read + skipped[0], rows.strides[0], columns.strides[0], dtype)
        ofm = Access(
            target.buffer, shape, write + skipped[1], rows.strides[1], columns.strides[1], dtype, stride_c
        )
        copy = Step(Primitive.AVERAGE_POOL, (ifm,), ofm, Arithmetic(), layers)
        yield from [copy] if npu.reorders or npu.conservative else interleaved(copy, npu)


def _halfway(tensor: Tensor, source: Side, target: Side, mirrors: bool) -> Side:
    """A new buffer with the target's order of axes. They run as in the source, but one if it `mirrors`."""
    buffer, offset, packed = _packed_like(
        Tensor(f"{tensor.name}/halfway", tensor.dtype, tensor.shape), target.strides
    )
    strides = list(packed)
    opposed = [
        axis
        for axis, each in enumerate(_axes(tensor, source, target))
        if each.length > 1 and math.prod(each.strides) < 0
    ]
    for axis, length in enumerate(tensor.shape):
        if (target.strides[axis] < 0) != (axis in opposed[mirrors:]):
            offset, strides[axis] = offset + (length - 1) * strides[axis], -strides[axis]
    return Side(buffer, offset, tuple(strides))


def _arranged(axes: list[Axis], element: int, reorders: bool) -> list[Axis]:
    """The axes of a copy, regrouped to fill the lanes: any loops, then rows, columns and channels.

    Channels are adjacent in the source. They are in the target too, unless the NPU `reorders`.
    """
    unit, adjacent = Axis(1, (element, element)), (element, element)
    *outer, rows, columns, channels = [unit, unit, unit, *axes]
    natural = all(axis.length == 1 for axis in outer) and (
        channels.strides == adjacent or channels.length == 1
    )
    axes = sorted(axes, key=lambda axis: -abs(axis.strides[1]))
    joined = _merge(axes)
    if natural and (channels.length >= _THIN or not joined or joined[-1].length == channels.length):
        return [rows, columns, channels._replace(strides=adjacent)]  # its neighbours' rows, so it can cascade

    long = [axis for axis in axes if axis.length > 1]
    gathered = next((axis for axis in joined if axis.strides[0] == element), None)
    if long and long[-1].strides == adjacent and long[-1].length >= _THIN:
        channels, others = long[-1], long[:-1] if len(long) <= 3 else _merge(long[:-1])
    elif joined and joined[-1].strides == adjacent:
        channels, others = joined[-1], joined[:-1]
        if len(others) < 2 and channels.length > 64 and channels.length % 32 == 0:
            others.append(Axis(channels.length // 32, (32 * element, 32 * element)))
            channels = Axis(32, adjacent)
    elif reorders and gathered and abs(joined[-1].strides[1]) == element:
        channels, others = gathered, [axis for axis in joined if axis is not gathered]
        if gathered is not joined[-1]:  # what is adjacent in the target becomes the columns
            *loops, rows = sorted([unit, *others[:-1]], key=lambda axis: axis.length)
            return [*loops, rows, others[-1], channels]
    else:
        channels, others = unit, joined
    *loops, first, second = sorted([*others, unit, unit], key=lambda axis: axis.length)
    rows, columns = sorted([first, second], key=lambda axis: -abs(axis.strides[1]))
    return [*loops, rows, columns, channels]


def _merge(axes: list[Axis]) -> list[Axis]:
    return merged([axis.length for axis in axes], *zip(*(axis.strides for axis in axes), strict=True))
