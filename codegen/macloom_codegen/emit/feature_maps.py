"""A box of a buffer, as the feature map that the NPU addresses."""

from macloom_codegen.emit.scheduled import Access, Arrangement, Form, Storage
from macloom_simulator.config.description import Shape
from macloom_simulator.isa.maps import inside
from macloom_simulator.isa.ops import BRICK_DEPTH, CHAIN_BUFFERS, FeatureMap, Layout
from macloom_simulator.support.integers import ceil_div, round_up

# A map of one pixel never uses its strides. If all have the same, fewer registers change between kernels.
_VECTOR_STRIDE = 4096


def feature_map(
    access: Access, storage: Storage, first: Shape, shape: Shape, zero_point: int, form: Form
) -> FeatureMap | None:
    """The box of `shape` that starts at element `first`, or None if it cannot take that form.

    Where the box passes the end of a rolling buffer, its remaining rows are a second tile at the start.
    """
    element = access.dtype.itemsize
    if storage.region in CHAIN_BUFFERS:
        return inside(storage.region, _formed(shape, form), 8 * element, access.dtype.kind == "i", zero_point)
    row, within_row = (
        divmod(access.offset, access.buffer.pitch) if access.buffer.pitch else (0, access.offset)
    )
    row += first.height
    if storage.arrangement is Arrangement.DENSE:
        layout, (stride_y, stride_x, stride_c) = Layout.NHWC, access.strides
        start = storage.address + within_row + first.depth * stride_c
    else:
        grid = access.buffer.grid
        assert grid is not None
        layout, stride_x = Layout.NHCWB16, BRICK_DEPTH * element
        stride_y = stride_c = grid.width * stride_x
        if storage.arrangement is Arrangement.BRICKS:
            stride_y *= ceil_div(grid.depth, BRICK_DEPTH)
        else:
            stride_c *= storage.ring or grid.height
        column, channel = divmod(within_row // element, grid.depth)
        start = storage.address + column * stride_x + (channel + first.depth) // BRICK_DEPTH * stride_c

    height, width, depth = shape
    before_wrap = height
    if storage.ring:
        row = (row - storage.phase) % storage.ring
        before_wrap = min(height, storage.ring - row)
    wraps = before_wrap < height
    base, second = start + row * stride_y, start if wraps else 0
    bases, height0, width0 = (base, 0, second, 0), before_wrap, width

    if form.joined_rows > 1 and height * width > 1:
        if wraps or height % form.joined_rows or (width > 1 and stride_y != width * stride_x):
            return None
        height, width = height // form.joined_rows, width * form.joined_rows
        stride_y, stride_x = stride_y * form.joined_rows, stride_y // shape.width
        height0, width0 = height, width
    elif form.joined_columns > 1 and width * depth > 1:
        if (layout, stride_x, stride_c) != (
            Layout.NHWC,
            depth * element,
            element,
        ) or width % form.joined_columns:
            return None
        width0 = width = width // form.joined_columns
        depth, stride_x = depth * form.joined_columns, stride_x * form.joined_columns
    elif form.transposed:
        height, width, stride_y, stride_x = width, height, stride_x, stride_y
        bases, height0, width0 = (base, second, 0, 0), height, before_wrap
    if layout is Layout.NHCWB16:
        if width > 1 and stride_x != BRICK_DEPTH * element:
            return None
        stride_x = BRICK_DEPTH * element
    elif height == width == 1 and stride_c == element:
        stride_y = stride_x = round_up(depth * element, _VECTOR_STRIDE)
    return FeatureMap(
        Shape(height, width, depth), storage.region, bases, stride_y, stride_x, stride_c,
        height0, height0, width0, layout, 8 * element, access.dtype.kind == "i", zero_point,
    )  # fmt: skip


def _formed(shape: Shape, form: Form) -> Shape:
    """The shape that a box has in a form which its neighbours in memory can take."""
    height, width, depth = shape
    if form.transposed:
        return Shape(width, height, depth)
    return Shape(
        height // form.joined_rows,
        width * form.joined_rows // form.joined_columns,
        depth * form.joined_columns,
    )
