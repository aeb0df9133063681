"""A section's schedule becomes a sequence of NpuOps that is free of races."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from codegen.emit import blockdep
from codegen.emit.footprints import extents
from codegen.emit.kernels import kernel
from codegen.scheduled import Load, ScheduledOp
from simulator.config.description import Npu
from simulator.isa import shram
from simulator.isa.ops import (
    CONSTANTS_REGION,
    Dma,
    DmaWait,
    FeatureMap,
    Function,
    Kernel,
    KernelWait,
    NpuOp,
    Span,
)

_ALL_CORES = 0b11
_SHRAM = -1  # stands for a region in the spans below


class _Traffic(NamedTuple):
    """Spans of writable memory. A DMA reads only constants, so any overlap with one is a conflict."""

    spans: list[Span]

    def conflicts(self, other: "_Traffic") -> bool:
        return any(
            a.region == b.region and a.address < b.address + b.length and b.address < a.address + a.length
            for a in self.spans
            for b in other.spans
        )


class _Queue:
    """The operations of one kind that may still be running."""

    def __init__(self, depth: int) -> None:
        self.running: deque[_Traffic] = deque(maxlen=depth)

    def drain_for(self, traffic: _Traffic) -> int | None:
        """How many may remain when `traffic` starts, or None if all may."""
        for remaining, earlier in enumerate(reversed(self.running)):
            if earlier.conflicts(traffic):
                while len(self.running) > remaining:
                    self.running.popleft()
                return remaining
        return None


def operations(schedule: Iterable[ScheduledOp | Load], npu: Npu) -> list[NpuOp]:
    ops: list[NpuOp] = []
    kernels, dmas = _Queue(npu.kernels_in_flight), _Queue(npu.dmas_in_flight)
    previous: Kernel | None = None
    for item in schedule:
        op: Kernel | Dma
        if isinstance(item, Load):
            op = dma(item, npu)
            traffic = _Traffic([op.target._replace(region=_SHRAM) if op.to_shram else op.target])
            if (remaining := kernels.drain_for(traffic)) is not None:
                ops.append(KernelWait(remaining))
        else:
            op = kernel(item, npu)
            previous = op = replace(op, blockdep=blockdep.largest_safe(previous, op, npu)) if previous else op
            traffic = _kernel_traffic(op, item, npu)
        if (remaining := dmas.drain_for(traffic)) is not None:
            ops.append(DmaWait(remaining))
        (dmas if isinstance(op, Dma) else kernels).running.append(traffic)
        ops.append(op)
    return ops


def dma(load: Load, npu: Npu) -> Dma:
    source = Span(CONSTANTS_REGION, load.source, load.length)
    if load.region is None:
        return Dma(
            source, Span(_ALL_CORES, shram.table_address(npu, load.target), load.length), to_shram=True
        )
    return Dma(source, Span(load.region, load.target, load.length))


def _kernel_traffic(op: Kernel, scheduled: ScheduledOp, npu: Npu) -> _Traffic:
    spans = [span for fm in (op.ifm, op.ifm2, op.ofm) if isinstance(fm, FeatureMap) for span in extents(fm)]
    spans += [span for span in op.weights + op.scales if span.length]
    table = scheduled.step.arithmetic.table
    if not shram.table_banks_reserved(npu):
        spans.append(Span(_SHRAM, 0, npu.shram))
    elif op.activation.function is Function.TABLE and table is not None:
        spans.append(Span(_SHRAM, shram.table_address(npu, op.activation.table), table.nbytes))
    return _Traffic(spans)
