"""A copy between any two strided places, as 1x1 pools."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from codegen.graph import Layer, Tensor
from codegen.graph.primitives import Arithmetic
from codegen.graph.strided import Axis, merged
from codegen.scheduled import Access, Buffer, Step
from simulator.config.description import Npu, Shape

_MAX_LENGTH = 1 << 16
_THIN = 8  # with fewer channels than this, most lanes idle
_SMALL_FILL = 256  # bytes that may as well be read from the constants


class Side(NamedTuple):
    buffer: Buffer
    offset: int
    strides: tuple[int, ...]


def copy_steps(
    tensor: Tensor, source: Side, target: Side, layers: tuple[Layer, ...], npu: Npu
) -> Iterator[Step]:
    if source.buffer.tensor.is_constant:
        source = _repacked(tensor, source, target)
        if source.buffer.size < tensor.nbytes > _SMALL_FILL:
            # A repeated value is fetched again for each pixel, which is too slow from flash.
            nearby = Tensor(f"{tensor.name}/fill", tensor.dtype, (source.buffer.tensor.size,))
            line = Side(Buffer(nearby, nearby.nbytes), 0, (nearby.numpy_type.itemsize,))
            yield from _steps(nearby, line._replace(buffer=source.buffer), line, layers, npu)
            source = source._replace(buffer=line.buffer)
    yield from _steps(tensor, source, target, layers, npu)


def _repacked(tensor: Tensor, source: Side, target: Side) -> Side:
    """A constant laid out so that its channels are adjacent where the target's are."""
    element, content = tensor.numpy_type.itemsize, source.buffer.tensor.value.tobytes()
    values = np.ndarray(tensor.shape, tensor.numpy_type, content, source.offset, source.strides)
    repeated = (
        read == 0 and write != element for read, write in zip(source.strides, target.strides, strict=True)
    )
    kept = values[tuple(slice(1) if axis else slice(None) for axis in repeated)].copy()
    constant = Tensor.constant(source.buffer.tensor.name, kept)
    return Side(Buffer(constant, constant.nbytes), 0, np.broadcast_to(kept, tensor.shape).strides)


def _steps(tensor: Tensor, source: Side, target: Side, layers: tuple[Layer, ...], npu: Npu) -> Iterator[Step]:
    axes = [
        Axis(length, (read, write))
        for length, read, write in zip(tensor.shape, source.strides, target.strides, strict=True)
    ]
    dtype = tensor.numpy_type
    if dtype.name not in ("int8", "uint8", *(("int16",) if npu.features.int16 else ())):
        axes, dtype = [*axes, Axis(dtype.itemsize, (1, 1))], np.dtype(np.int8)
    read, write = source.offset, target.offset
    for position, (length, strides) in enumerate(axes):
        if strides[0] < 0:  # mirroring is known to work with a negative stride on the output side
            read, write = read + (length - 1) * strides[0], write + (length - 1) * strides[1]
            axes[position] = Axis(length, (-strides[0], -strides[1]))

    *loops, rows, columns, _ = axes = _arranged(axes, dtype.itemsize)
    sizes = [1] * len(loops) + [_MAX_LENGTH] * 3
    for starts in product(*(range(0, axis.length, size) for axis, size in zip(axes, sizes, strict=True))):
        shape = Shape(
            *(
                min(axis.length - start, _MAX_LENGTH)
                for axis, start in zip(axes[-3:], starts[-3:], strict=True)
            )
        )
        skipped = np.dot(starts, [axis.strides for axis in axes]).tolist()
        ifm = Access(source.buffer, shape, read + skipped[0], rows.strides[0], columns.strides[0], dtype)
        ofm = Access(target.buffer, shape, write + skipped[1], rows.strides[1], columns.strides[1], dtype)
        yield Step("npu.average_pool", (ifm,), ofm, Arithmetic(), layers)


def _arranged(axes: list[Axis], element: int) -> list[Axis]:
    """Axes to loop over, then rows, columns and channels."""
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
    if long and long[-1].strides == adjacent and long[-1].length >= _THIN:
        channels, others = long[-1], long[:-1] if len(long) <= 3 else _merge(long[:-1])
    elif joined and joined[-1].strides == adjacent:
        channels, others = joined[-1], joined[:-1]
        if len(others) < 2 and channels.length > 64 and channels.length % 32 == 0:
            others.append(Axis(channels.length // 32, (32 * element, 32 * element)))
            channels = Axis(32, adjacent)
    else:
        channels, others = unit, joined
    *loops, first, second = sorted([*others, unit, unit], key=lambda axis: axis.length)
    rows, columns = sorted([first, second], key=lambda axis: -abs(axis.strides[1]))
    return [*loops, rows, columns, channels]


def _merge(axes: list[Axis]) -> list[Axis]:
    return merged([axis.length for axis in axes], *zip(*(axis.strides for axis in axes), strict=True))
