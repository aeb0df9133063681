"""Engine: a command stream, prepared once for the memory that it runs on."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simulator.config.description import Npu
from simulator.engine import legality, provenance
from simulator.engine.kernels import cpus, pointwise
from simulator.engine.kernels.routine import Step, Table, address_of
from simulator.engine.memory import Bytes, Job, Memory, allocate
from simulator.engine.plan import copies, jobs
from simulator.engine.plan.filters import Filters
from simulator.engine.plan.workspace import Workspace
from simulator.engine.provenance import Origins
from simulator.engine.views import View
from simulator.isa import payload as payloads
from simulator.isa.decoder import decode
from simulator.isa.ops import CONSTANTS_REGION, Dma, Kernel
from simulator.isa.shram import table_address

Observer = Callable[[int, Kernel, NDArray[Any]], None]
Samples = tuple[int, int, Bytes]  # a region, an offset in it, and a row of bytes for each sample


class Engine:
    """Runs operations in stream order, so it cannot show a race: `simulator.checks` finds those.

    Region 0 is read now, and must not be changed by the host afterwards. The others come from
    `new_region`, and are read only while running. An engine serves one thread at a time.
    """

    def __init__(
        self,
        payload: bytes,
        regions: Mapping[int, Bytes],
        npu: Npu,
        *,
        cpu: cpus.Cpu | None = None,
        shortcuts: bool = True,
    ) -> None:
        self._ops = [op for op in decode(payloads.parse(payload).words, npu) if isinstance(op, Kernel | Dma)]
        self._readings = legality.admit(self._ops, npu)
        self._npu, self._cpu, self._shortcuts = npu, cpu or cpus.available()[0], shortcuts
        self._filters: dict[Hashable, Filters] = {}
        self._bind(regions)

    def clone(self, regions: Mapping[int, Bytes]) -> "Engine":
        """The same stream on other memory, for another thread. Equal constants share their prepared weights."""
        other = copy(self)
        mine, theirs = self._memory.regions.get(CONSTANTS_REGION, ()), regions.get(CONSTANTS_REGION, ())
        if mine is not theirs and not np.array_equal(mine, theirs):
            other._filters = {}
        other._bind(regions)
        return other

    @property
    def notes(self) -> list[str]:
        """Where results so far rest on a likely reading of something that is not published."""
        return [*self._readings, *legality.event_notes(int(self._space.events[0]))]

    def run(self, observer: Observer | None = None) -> None:
        """`observer(index, op, output)` follows each kernel. The index counts kernels and DMAs."""
        if observer is not None:
            self._run_observed(observer)
            return
        for part in self._parts:
            part.run()

    def run_many(self, loads: Sequence[Samples], stores: Sequence[Samples]) -> None:
        """For each sample: copy its loads in, run, copy its stores out. Other threads run meanwhile."""
        counts = {len(rows) for _, _, rows in (*loads, *stores)}
        if len(counts) != 1 or not all(rows.flags.c_contiguous for _, _, rows in (*loads, *stores)):
            raise ValueError("loads and stores must be contiguous, with one row for each sample")
        ins = [self._transfer(*load, inwards=True) for load in loads]
        outs = [self._transfer(*store, inwards=False) for store in stores]
        if len(self._parts) == 1 and isinstance(self._parts[0], Table):
            Table([*ins, self._parts[0].walk, *outs], samples=counts.pop()).run()
            return
        for sample in range(counts.pop()):
            for region, offset, rows in loads:
                self._memory.regions[region][offset : offset + rows.shape[1]] = rows[sample]
            self.run()
            for region, offset, rows in stores:
                rows[sample] = self._memory.regions[region][offset : offset + rows.shape[1]]

    def _transfer(self, region: int, offset: int, rows: Bytes, inwards: bool) -> Step:
        size = rows.shape[1]
        inside, outside = (self._memory.locate(region, offset, size), 0), (rows, size)
        source, target = (outside, inside) if inwards else (inside, outside)
        return pointwise.move_sample()(source=source, target=target, size=size)

    def _bind(self, regions: Mapping[int, Bytes]) -> None:
        self._memory = memory = Memory(regions, self._npu)
        tables = memory.shram_extent[0] + table_address(self._npu, 0)
        self._space = Workspace(self._cpu, tables, self._shortcuts)
        resolved = [memory.resolve(op) for op in self._ops]
        self._traced = list(zip(resolved, provenance.trace(resolved, memory), strict=True))
        self._parts = self._prepare(self._traced)
        self._observed: list[list[Table | _Deferred]] = []

    def _prepare(self, traced: Iterable[tuple[Job, Origins | None]]) -> list["Table | _Deferred"]:
        parts: list[Table | _Deferred] = []
        for is_known, group in groupby(traced, key=lambda pair: pair[1] is not None):
            if is_known:
                parts.append(Table(step for job, origins in group for step in self._plan(job, origins or ())))
            else:
                parts += (_Deferred(job, self._memory, self._space, self._npu) for job, _ in group)
        return parts

    def _plan(self, job: Job, origins: Origins) -> list[Step]:
        op = job.op
        if isinstance(op, Dma) or not origins:
            return jobs.plan(job, None, self._space)
        key = origins, op.mode, op.ofm.shape.depth, op.ifm.shape.depth, op.ifm.bits, op.window.taps
        key += op.window.dilation_y, op.window.dilation_x, op.block.depth, op.part_kernel
        if key not in self._filters:
            constants = self._memory.regions.get(CONSTANTS_REGION, np.empty(0, np.uint8))
            self._filters[key] = Filters.decode(
                [(op, [constants[start:end] for start, end in origins])], self._npu
            )
        return jobs.plan(job, self._filters[key], self._space)

    def _run_observed(self, observer: Observer) -> None:
        self._observed = self._observed or [self._prepare([pair]) for pair in self._traced]
        for index, ((job, _), (part,)) in enumerate(zip(self._traced, self._observed, strict=True)):
            part.run()
            if isinstance(job.op, Kernel):
                observer(index, job.op, self._read(job.target))

    def _read(self, view: View) -> NDArray[Any]:
        values = allocate(view.shape, f"{'i' if view.signed else 'u'}{view.bits // 8}")
        Table(copies.copy(self._cpu, view, View.dense(address_of(values), view.shape, view.bits))).run()
        return values


class _Deferred:
    """An operation whose weights or scales are made while the stream runs, and decoded when they change."""

    def __init__(self, job: Job, memory: Memory, space: Workspace, npu: Npu) -> None:
        self._job, self._space, self._npu = job, space, npu
        self._streams = [memory.read(stream) for stream in job.streams]
        self._decoded: list[bytes] = []

    def run(self) -> None:
        if (contents := [stream.tobytes() for stream in self._streams]) != self._decoded:
            assert isinstance(self._job.op, Kernel)
            filters = Filters.decode([(self._job.op, self._streams)], self._npu)
            self._table = Table(jobs.plan(self._job, filters, self._space))
            self._decoded = contents
        self._table.run()
