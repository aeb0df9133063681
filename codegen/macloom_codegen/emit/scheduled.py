"""The records that the scheduler, the targets and the emitter share.

A `Step` reads and writes `Buffer`s through `Access`es. The scheduler gives each buffer a `Storage`, and cuts
each step into boxes. A box with its `Blocking` and its weights is a `ScheduledOp`, which becomes one kernel,
or one for each link of a chain.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

from macloom_codegen.graph import Array, Layer, Tensor
from macloom_codegen.graph.primitives import BINARY, UNARY, Arithmetic, Primitive, Window
from macloom_codegen.program import Location, Written
from macloom_simulator.config.description import Shape
from macloom_simulator.isa.ops import BRICK_DEPTH, CHAIN_BUFFERS
from macloom_simulator.support.integers import ceil_div, round_up

ALIGNMENT = 16  # bytes, of every buffer and constant


@dataclass(eq=False)
class Buffer:
    """The storage of one tensor, and of all that are views or pieces of it."""

    tensor: Tensor
    size: int  # when dense
    shared: bool = False  # the host sees it, so it is dense and in the arena
    pitch: int | None = None  # bytes in a row, if all its users agree on what the rows are
    grid: Shape | None = None  # if all its users see it as boxes of one feature map, so it can be bricks
    may_be_planes: bool = True  # if it can be bricks at all
    alignment: int = ALIGNMENT  # of its address
    home: Location | None = None  # its place, if that is fixed and outside the arena

    @property
    def rows(self) -> int:
        """The number of rows, which is 1 if there is no pitch."""
        return ceil_div(self.size, self.pitch or self.size)


class Access(NamedTuple):
    """A feature map in a buffer, in bytes of the dense layout.

    The last 8 channels of an int8 buffer of 4x6x24 have shape 4x6x8, offset 16, and strides 144 and 24.
    """

    buffer: Buffer
    shape: Shape
    offset: int
    stride_y: int
    stride_x: int
    dtype: np.dtype[Any]
    stride_c: int | None = None  # only where an output is reordered; otherwise channels are adjacent

    @property
    def strides(self) -> tuple[int, int, int]:
        return self.stride_y, self.stride_x, self.stride_c or self.dtype.itemsize

    @property
    def row_bytes(self) -> int:
        """The bytes that a row spans, with any gaps between its pixels."""
        _, stride_x, stride_c = self.strides
        return (self.shape.width - 1) * stride_x + (self.shape.depth - 1) * stride_c + self.dtype.itemsize

    def rows(self, first: int, count: int) -> "Access":
        """The feature map of some of its rows."""
        return self._replace(
            shape=self.shape._replace(height=count), offset=self.offset + first * self.stride_y
        )

    def turned(self) -> "Access":
        """The same elements, with rows and columns exchanged."""
        height, width, depth = self.shape
        return self._replace(
            shape=Shape(width, height, depth), stride_y=self.stride_x, stride_x=self.stride_y
        )


@dataclass(eq=False)
class Step:
    """One computing primitive or one chain of them, before it is cut into stripes and slices.

    In a chain, each link after the first is pointwise, and takes the result of the one before without its
    being stored. The chain has the operation, arithmetic and weights of its first link, the output of its
    last, and all the inputs that come from memory.
    """

    op: str  # a Primitive
    inputs: tuple[Access, ...]
    output: Access
    arithmetic: Arithmetic
    layers: tuple[Layer, ...] = ()
    weights: Array | None = field(default=None, repr=False)
    bias: Array | None = field(default=None, repr=False)
    written: Written | None = None  # the part of a source tensor that its output is
    chain: tuple["Step", ...] = field(default=(), repr=False)  # its links, if there are several

    @property
    def links(self) -> tuple["Step", ...]:
        return self.chain or (self,)

    @property
    def reads(self) -> list[tuple["Step", Access]]:
        """Each of its inputs, after the link that reads it."""
        if not self.chain:
            return [(self, access) for access in self.inputs]
        inner = [link.output.buffer for link in self.chain[:-1]]
        return [(link, each) for link in self.chain for each in link.inputs if each.buffer not in inner]

    @property
    def table(self) -> Array | None:
        """The look-up table that must be loaded for it. A chain has at most one."""
        return next((link.arithmetic.table for link in self.links if link.arithmetic.table is not None), None)

    @property
    def accesses(self) -> tuple[Access, ...]:
        return (*self.inputs, self.output)

    @property
    def is_elementwise(self) -> bool:
        return self.op in BINARY or self.op in UNARY

    @property
    def is_pointwise(self) -> bool:
        """Whether each result depends on one element of each input, and in the same way for every channel."""
        return self.is_elementwise or (
            self.op == Primitive.AVERAGE_POOL and self.arithmetic.window == Window()
        )


class Arrangement(Enum):
    """The order of a buffer's elements in memory.

    NHCWB16 has a stride for rows and one for bricks. Either may be the larger, which gives two arrangements.
    """

    DENSE = "NHWC"
    BRICKS = "rows of bricks"
    PLANES = "planes of bricks"  # pixels are evenly spaced, so rows can be joined


class Storage(NamedTuple):
    """Where and how a buffer is kept."""

    region: int
    arrangement: Arrangement = Arrangement.DENSE
    ring: int | None = None  # rows kept, if it is a rolling buffer
    phase: int = 0  # row r is kept at (r - phase) % ring
    address: int = 0

    def size(self, buffer: Buffer) -> int:
        """The bytes that a buffer takes when it is kept so, with any padding."""
        if self.arrangement is Arrangement.DENSE:
            dense = self.ring * buffer.pitch if self.ring and buffer.pitch else buffer.size
            return round_up(dense, ALIGNMENT)
        assert buffer.grid is not None
        height, width, depth = buffer.grid
        element = buffer.size // buffer.grid.size
        return (self.ring or height) * width * round_up(depth, BRICK_DEPTH) * element


class Form(NamedTuple):
    """How a box is presented to the hardware, whose micro-block may suit another height and width."""

    transposed: bool = False
    joined_rows: int = 1  # rows that count as one longer row
    joined_columns: int = 1  # pixels whose channels count as those of one, which fills the lanes


class Blocking(NamedTuple):
    """How the hardware runs a box: in which form, and in blocks of which shape."""

    block: Shape
    variant: Hashable = None  # the family's own choices, such as the order of the weights
    form: Form = Form()

    @property
    def weight_order(self) -> Hashable:
        """The part of it that decides the order of the weights. Boxes that agree in this share a stream."""
        return self.block.depth, self.variant, self.form.transposed


class Stream(NamedTuple):
    """The place of a box's scale streams and weight streams: the scales of each core, then the weights."""

    region: int
    address: int
    scale_lengths: tuple[int, ...]
    weight_lengths: tuple[int, ...]

    @property
    def size(self) -> int:
        return sum(self.scale_lengths) + sum(self.weight_lengths)


class EncodedSlice(NamedTuple):
    """Some channels' scales and weights, encoded but not yet given an address."""

    content: bytes
    stream: Stream


class ScheduledOp(NamedTuple):
    """A box, which is the rows and channels of a step that one kernel computes, with all that it needs."""

    step: Step
    rows: range
    channels: range
    storages: tuple[Storage, ...]  # of `step.accesses`
    blocking: Blocking
    stream: Stream | None = None
    table_slot: int = 0

    @property
    def links(self) -> list["ScheduledOp"]:
        """The same box of each link of its step. What one link hands to the next is in a chaining buffer."""
        if not self.step.chain:
            return [self]
        places = {a.buffer: storage for a, storage in zip(self.step.accesses, self.storages, strict=True)}
        for link, region in zip(self.step.chain[:-1], CHAIN_BUFFERS, strict=False):
            places[link.output.buffer] = Storage(region)
        return [
            self._replace(
                step=link,
                storages=tuple(places[access.buffer] for access in link.accesses),
                stream=None if link.weights is None else self.stream,
            )
            for link in self.step.chain
        ]


class Load(NamedTuple):
    """A DMA that brings a step's weights from the constants to SRAM, or its table to SHRAM."""

    step: Step
    source: int
    length: int
    region: int | None  # None for a table
    target: int  # an address, or a table's slot
