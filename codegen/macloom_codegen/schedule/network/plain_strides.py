"""Steps that read only as Vela's kernels do, for a conservative compilation.

Their inputs have no stride of zero, and rows that lie further apart than columns. Outputs may be transposed
or mirrored, so a copy can always be turned to suit its input. Any other step gets a copy before it.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from macloom_codegen.emit.scheduled import Access, Buffer, Step
from macloom_codegen.graph import Layer, Tensor
from macloom_codegen.graph.primitives import Arithmetic, Primitive
from macloom_simulator.support.integers import ceil_div

_PIECE = 1 << 16  # channels that any NPU takes in one kernel


def with_plain_strides(step: Step) -> Iterator[Step]:
    """The step, or those that stand for it."""
    if all(map(_is_plain, step.inputs)):
        yield step
    elif _is_copy(step):
        yield from _copies(step.inputs[0], step.output, step.layers)
    else:
        plain = {access: access if _is_plain(access) else _dense_like(access) for access in step.inputs}
        for access, copy in plain.items():
            if copy is not access:
                yield from _copies(access, copy, step.layers)
        yield replace(step, inputs=tuple(plain[access] for access in step.inputs))


def _is_copy(step: Step) -> bool:
    unchanged = step.arithmetic == Arithmetic() and step.arithmetic.table is None
    return step.op == Primitive.AVERAGE_POOL and unchanged and step.inputs[0].dtype == step.output.dtype


def _is_plain(access: Access) -> bool:
    return not any(_repeats_rows(each) for each in (access, access.turned())) and not _is_transposed(access)


def _repeats_rows(access: Access) -> bool:
    return access.shape.height > 1 and access.stride_y == 0


def _is_transposed(access: Access) -> bool:
    return min(access.shape[:2]) > 1 and abs(access.stride_y) < abs(access.stride_x)


def _copies(source: Access, target: Access, layers: tuple[Layer, ...]) -> Iterator[Step]:
    """The steps of a copy. Repeated rows are made by doubling, so n of them take about 2 log n steps."""
    if _repeats_rows(source):
        height = source.shape.height
        half = source.rows(0, ceil_div(height, 2))
        if not _is_plain(half):
            repeated, half = half, _dense_like(half)
            yield from _copies(repeated, half, layers)
        for first, count in ((0, half.shape.height), (half.shape.height, height // 2)):
            yield from _copies(half.rows(0, count), target.rows(first, count), layers)
    elif not _is_plain(source):
        yield from _copies(source.turned(), target.turned(), layers)
    else:
        for read, written in zip(_poolable(source), _poolable(target), strict=True):
            yield Step(Primitive.AVERAGE_POOL, (read,), written, Arithmetic(), layers)


def _dense_like(access: Access) -> Access:
    """A feature map of the same shape and type, in a new buffer."""
    tensor = Tensor(f"{access.buffer.tensor.name}/dense", access.dtype.name, tuple(access.shape))
    pixel = access.shape.depth * access.dtype.itemsize
    return Access(
        Buffer(tensor, tensor.nbytes), access.shape, 0, access.shape.width * pixel, pixel, access.dtype
    )


def _poolable(access: Access) -> list[Access]:
    """The access in pieces that a pool can take. 32-bit elements become bytes, so there may be several."""
    if access.dtype.itemsize < 4:
        return [access]
    depth, as_bytes = access.shape.depth * 4, access._replace(dtype=np.dtype(np.int8))
    return [
        as_bytes._replace(
            shape=access.shape._replace(depth=min(depth - first, _PIECE)), offset=access.offset + first
        )
        for first in range(0, depth, _PIECE)
    ]
