"""The machine and its operations as numpy records, which is how the compiled model reads them."""

import struct
from collections.abc import Sequence
from dataclasses import astuple, fields
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.config.description import BANK_BYTES, IFM_MICRO_DEPTH, MOST_PENDING, Config, Delays, Npu, Port
from simulator.errors import Error
from simulator.isa.ops import (
    CACHE_REGION,
    CONSTANTS_REGION,
    Dma,
    DmaWait,
    FeatureMap,
    Function,
    Kernel,
    Layout,
    Mode,
    NpuOp,
    OperandMode,
    Span,
    Upscale,
)
from simulator.isa.shram import OUTPUT_BANKS

Record = Any  # one element of a table; numba passes it by reference
Table = NDArray[np.void]

CONV, DEPTHWISE, POOL, REDUCE, ELEMENTWISE, DMA, DMA_WAIT, KERNEL_WAIT = range(8)
READ, WRITE = range(2)
COMMANDS, INPUT, WEIGHTS, SCALES, OUTPUT, DMA_READ, DMA_WRITE = range(7)  # the channels that share the ports
CHANNELS = 7

WORD_BYTES = 4
_SUB_KERNEL = 8
_STEP_CYCLES = 4


def record(whole: str = "", real: str = "", **nested: Any) -> np.dtype[np.void]:
    """A record of the integers and the floats with these names, then the nested fields."""
    fields = [(name, np.int64) for name in whole.split()] + [(name, np.float64) for name in real.split()]
    return np.dtype([*fields, *nested.items()], align=True)


PORT = record("beat burst max_reads max_writes", "read_latency write_latency window opening budget")
MACHINE = record(
    "cores micro_height micro_width micro_depth kernels_in_flight dmas_in_flight",
    "weights_per_cycle input_words_per_cycle " + " ".join(f"{field.name}_delay" for field in fields(Delays)),
    buffers=(np.int64, CHANNELS),
    ports=(PORT, 2),
)
MAP = record(
    "port height width depth element bricks stride_y stride_x stride_c height0 height1 width0",
    bases=(np.int64, 4),
)
# Bytes that are read or written in order: a span for each core, `repeats` times, `pitch` apart.
STREAM = record("port repeats pitch", addresses=(np.int64, 2), lengths=(np.int64, 2))
OP = record(
    "kind command_end remaining blockdep ifm_end accumulator_start block_height block_width block_depth "
    "kernel_height kernel_width stride_y stride_x pad_top pad_left upscale "
    "sub_height sub_width dilation_y dilation_x slice_depth part_kernel lies_flat",
    "output_cycles",
    ifm=MAP,
    ifm2=MAP,
    ofm=MAP,
    weights=STREAM,
    scales=STREAM,
    source=STREAM,
    target=STREAM,
)

_HEAD = OP.names.index("output_cycles")  # type: ignore[union-attr]
_OP_BYTES = struct.Struct(f"={_HEAD}qd{OP.itemsize // 8 - _HEAD - 1}q")
_NO_MAP = (0,) * (MAP.itemsize // 8)
_NO_STREAM = (0,) * (STREAM.itemsize // 8)
_KINDS = {mode: ELEMENTWISE if mode.is_elementwise else POOL for mode in Mode} | {
    Mode.CONV: CONV,
    Mode.DEPTHWISE: DEPTHWISE,
    Mode.REDUCE_SUM: REDUCE,
}


class Tables:
    """Makes the records for one description."""

    def __init__(self, config: Config) -> None:
        if config.npu is None:
            raise Error(f"{config.name} has no NPU, and host operators are not timed. Choose one with -c")
        self.npu = npu = config.npu
        self.machine = _machine(npu, config)
        placement = config.placement
        homes = {CONSTANTS_REGION: placement.constants, CACHE_REGION: placement.cache}
        self.ports = [int(homes.get(region, placement.arena) == "axi1") for region in range(8)]
        self.machine.flags.writeable = False

    def ops(self, ops: Sequence[NpuOp], command_ends: Sequence[int] = (0,)) -> Table:
        """`command_ends` has the number of command words up to and including each operation's."""
        return np.frombuffer(b"".join(map(self._row, ops, command_ends)), OP)

    def _row(self, op: NpuOp, command_end: int) -> bytes:
        end = command_end * WORD_BYTES
        if isinstance(op, Kernel):
            return self._kernel(op, end)
        if isinstance(op, Dma):
            head, streams = (DMA, end, 0), (*self._dma_side(op, op.source), *self._dma_side(op, op.target))
        else:
            head, streams = (DMA_WAIT if isinstance(op, DmaWait) else KERNEL_WAIT, end, op.remaining), ()
        tail = streams or 2 * _NO_STREAM
        return _OP_BYTES.pack(*head, *(0,) * (OP.itemsize // 8 - len(head) - len(tail)), *tail)

    def _kernel(self, op: Kernel, end: int) -> bytes:
        window, kind = op.window, _KINDS[op.mode]
        dilation = window.dilation_y, window.dilation_x
        return _OP_BYTES.pack(
            *(kind, end, 0, op.blockdep, op.banks.ifm_end, op.banks.accumulator_start, *op.block),
            *(window.height, window.width, window.stride_y, window.stride_x, *window.padding[:2]),
            1 if window.upscale is Upscale.NONE else 2,
            *(_SUB_KERNEL, _SUB_KERNEL, *dilation),
            16 if op.part_kernel else 4 * IFM_MICRO_DEPTH // op.ifm.element_bytes,
            op.part_kernel,
            kind == CONV and op.ofm.shape.height == window.height == 1 and op.ofm.shape.width % 2 == 0,
            _output_cycles(op, self.npu),
            *self._map(op.ifm),
            *(self._map(op.ifm2) if isinstance(op.ifm2, FeatureMap) else _NO_MAP),
            *self._map(op.ofm),
            *self._stream(op.weights),
            *self._stream(op.scales),
            *2 * _NO_STREAM,
        )

    def _map(self, fm: FeatureMap) -> tuple[int, ...]:
        return (
            *(self.ports[fm.region], *fm.shape, fm.bits // 8, fm.layout is Layout.NHCWB16),
            *(fm.stride_y, fm.stride_x, fm.stride_c, fm.height0, fm.height1, fm.width0, *fm.bases),
        )

    def _stream(self, spans: tuple[Span, ...]) -> tuple[int, ...]:
        if not spans:
            return _NO_STREAM
        first, second = spans[0], spans[1] if len(spans) > 1 else Span(0, 0, 0)
        return self.ports[first.region], 1, 0, first.address, second.address, first.length, second.length

    def _dma_side(self, op: Dma, span: Span) -> tuple[int, ...]:
        if span is op.target and op.to_shram:
            return _NO_STREAM
        dimensions = op.source_dimensions if span is op.source else op.target_dimensions
        pitch = span.length + (op.row_skip if dimensions > 1 else 0)
        return self.ports[span.region], op.rows * op.planes, pitch, span.address, 0, span.length, 0


@lru_cache(maxsize=16)
def tables_for(config: Config) -> Tables:
    return Tables(config)


def _machine(npu: Npu, config: Config) -> Table:
    buffers, beat = npu.buffers, max(config.axi0.beat_bytes, config.axi1.beat_bytes)
    capacities = {
        COMMANDS: buffers.commands * beat,
        INPUT: buffers.input * beat,
        WEIGHTS: buffers.weights * beat * npu.cores,
        SCALES: buffers.scales * beat * npu.cores,
        OUTPUT: OUTPUT_BANKS * BANK_BYTES * npu.cores,
        DMA_READ: buffers.dma * beat,
        DMA_WRITE: buffers.dma * beat,
    }
    row = (
        *(npu.cores, *npu.micro_block, npu.kernels_in_flight, npu.dmas_in_flight),
        *(npu.throughput.weights_per_cycle, npu.throughput.input_words_per_cycle, *astuple(npu.delays)),
        [capacities[channel] for channel in range(CHANNELS)],
        [_port(config.axi0, npu), _port(config.axi1, npu)],
    )
    return np.array([row], MACHINE)


def _port(port: Port, npu: Npu) -> tuple[float, ...]:
    return (
        port.beat_bytes,
        port.burst_bytes,
        min(port.max_reads or MOST_PENDING, npu.max_reads),
        min(port.max_writes or MOST_PENDING, npu.max_writes),
        port.read_latency,
        port.write_latency,
        port.window,
        port.open_cycles,
        (port.bytes_per_cycle or np.inf) * port.window / port.beat_bytes,
    )


def _output_cycles(op: Kernel, npu: Npu) -> float:
    """Cycles of one core's output unit for an element: those of its slowest stage."""
    rates = npu.throughput
    if op.mode in (Mode.ADD, Mode.SUB) and op.ifm.bits < 32:
        rescaled = op.operand_mode is not OperandMode.BOTH_16_BIT
        arithmetic = rates.rescaled_add_cycles if rescaled else rates.add_cycles
    elif op.mode is Mode.MUL or op.accumulator_bits == 40 or (op.ifm.bits == 32 and op.mode.is_binary):
        arithmetic = rates.multiply_cycles
    else:
        arithmetic = rates.max_pool_cycles if op.mode is Mode.MAX_POOL else rates.scale_cycles
    size, is_wide = npu.micro_block.size, op.mode.is_elementwise and op.ifm.bits == 32
    reading = (1 + op.mode.is_binary) / rates.wide_values_per_cycle + _STEP_CYCLES / size if is_wide else 0
    writing = (op.ofm.bits == 32) / rates.wide_values_per_cycle
    lookups = (op.activation.function is not Function.NONE) / rates.lookups_per_cycle
    return max(arithmetic / size, reading, writing, lookups)
