"""When each table and each slice of weights is loaded, and where to.

Loads are made in the order of their use, each as early as memory allows. Commands are issued in order, so
a load that finds the DMA queue full holds up the kernels behind it: a rough clock tells when that would be.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from codegen.schedule.boxes import Box, Cutter
from codegen.scheduled import Load, ScheduledOp
from simulator.isa import shram

_MARGIN = 0.1  # of a kernel's estimated time, kept clear in case the estimate is too long


class Section(NamedTuple):
    items: list[ScheduledOp | Load]
    top: int  # of the weights in SRAM


@dataclass
class _Need:
    """Bytes of the constants that some boxes want nearby."""

    source: int
    length: int
    is_table: bool
    users: list[int] = field(default_factory=list)


class _Space:
    """Which addresses are taken during which boxes."""

    def __init__(self, size: int, capacity: int) -> None:
        self.size, self.count = size, 0
        self.table = np.zeros((4, capacity), np.int64)

    def take(self, first: int, last: int, address: int, length: int) -> None:
        self.table[:, self.count] = first, last, address, address + length
        self.count += 1

    def taken(self, first: int, last: int) -> list[tuple[int, int]]:
        firsts, lasts, lows, highs = self.table[:, : self.count]
        during = (firsts <= last) & (lasts >= first)
        return sorted(zip(lows[during].tolist(), highs[during].tolist(), strict=True))

    def find(self, first: int, last: int, length: int, alignment: int = 1) -> int | None:
        address = 0
        for low, high in self.taken(first, last):
            if address + length <= low:
                break
            address = max(address, int(shram.round_up(high, alignment)))
        return address if address + length <= self.size else None


class Prefetcher:
    def __init__(self, cutter: Cutter, boxes: list[Box]) -> None:
        self.cutter, self.boxes, self.npu = cutter, boxes, cutter.costs.npu
        self.needs = deque(self._needs())
        plan, capacity = cutter.plan, 2 * len(self.needs) + 1
        self.sram = _Space(cutter.budget, capacity + len(plan.storages))
        self.slots = _Space(shram.TABLE_SLOTS * shram.TABLE_SLOT_BYTES, capacity)
        self.loaded: dict[tuple[int, bool], tuple[int, int]] = {}  # the address, and the last user so far
        self.top = 0
        self.now = 0.0
        self.kernel_ends = [0.0, 0.0]
        self.load_ends = [0.0] * self.npu.dmas_in_flight
        self.port_free = 0.0
        self.ready = [0.0] * len(boxes)
        self._reserve_feature_maps()

    def _needs(self) -> list[_Need]:
        """A cascade keeps a step's weights for all its stripes. A table is wanted afresh by each box."""
        needs: dict[tuple[int, int, bool], _Need] = {}
        for index, box in enumerate(self.boxes):
            table, stream = box.op.step.arithmetic.table, box.op.stream
            if table is not None:
                needs[index, 0, True] = _Need(
                    self.cutter.constants.add(table.tobytes()), table.nbytes, True, [index]
                )
            if stream and box.buffered:
                key = box.group.start if box.group.cascade else -1 - index, stream.address, False
                needs.setdefault(key, _Need(stream.address, stream.size, False)).users.append(index)
        return list(needs.values())

    def _reserve_feature_maps(self) -> None:
        plan, first, last = self.cutter.plan, {}, {}
        for index, box in enumerate(self.boxes):
            for position in (
                box.group.positions if index == 0 or box.group is not self.boxes[index - 1].group else ()
            ):
                first[position] = index
            last[box.group.start] = index
        last = {position: last[self.boxes[index].group.start] for position, index in first.items()}
        start, stop = self.boxes[0].group.start, self.boxes[-1].group.stop
        for buffer, storage in plan.storages.items():
            life = plan.lives[buffer]
            if storage.region == plan.homes.sram_region and life.start < stop and life.stop > start:
                span = first[max(life.start, start)], last[min(life.stop, stop) - 1]
                self.sram.take(*span, storage.address, storage.size(buffer))

    def section(self) -> Section:
        items: list[ScheduledOp | Load] = []
        for index in range(len(self.boxes)):
            while self.needs and self._serve(self.needs[0], index, items):
                self.needs.popleft()
            items.append(self.boxes[index].op)
            self._run(index)
        return Section(items, self.top)

    def _serve(self, need: _Need, index: int, items: list[ScheduledOp | Load]) -> bool:
        """Deal with `need` before box `index`, if that is due or costs nothing."""
        due = need.users[0] == index
        if self.boxes[index].calm and self.boxes[need.users[0]].group is not self.boxes[index].group:
            return False
        if index and self.boxes[index - 1].calm and not due:
            return False
        if need.is_table and not shram.table_banks_reserved(self.npu):
            if not due:  # any kernel without a table may destroy it
                return False
            if index and self.boxes[index - 1].op.step.arithmetic.table is None:
                self.loaded = {key: value for key, value in self.loaded.items() if not key[1]}
        if self._still_there(need):
            return True
        slack = self.kernel_ends[-1] - _MARGIN * self.boxes[index - 1].cycles
        if not due and self.load_ends[-self.npu.dmas_in_flight] > max(slack, self.ready[index]):
            return False
        space, alignment = (self.slots, need.length) if need.is_table else (self.sram, 1)
        for running in (2, 1, 0) if due else (2, 1):  # of the kernels before, those that it need not wait for
            address = space.find(index - running, need.users[-1], need.length, alignment)
            if address is not None:
                break
        else:
            if due:
                for user in need.users:
                    self.boxes[user] = self.cutter.unbuffered(self.boxes[user])
            return due
        self.now = max(
            self.now,
            self.load_ends[-self.npu.dmas_in_flight],
            self.kernel_ends[-1 - running] if running < 2 else 0,
        )
        self.port_free = max(self.now, self.port_free) + self.cutter.costs.load_cycles(
            need.length, self.cutter.buffering.region
        )
        self.load_ends.append(self.port_free)
        self._assign(need, index, address)
        step, region = (
            self.boxes[need.users[0]].op.step,
            None if need.is_table else self.cutter.buffering.region,
        )
        items.append(
            Load(
                step,
                need.source,
                need.length,
                region,
                address // shram.TABLE_SLOT_BYTES if need.is_table else address,
            )
        )
        for user in need.users:
            self.ready[user] = self.port_free
        return True

    def _still_there(self, need: _Need) -> bool:
        """An earlier load of the same bytes serves again if nothing has taken its place."""
        if (need.source, need.is_table) not in self.loaded:
            return False
        address, last = self.loaded[need.source, need.is_table]
        space = self.slots if need.is_table else self.sram
        if last < need.users[-1] and any(
            low < address + need.length and address < high
            for low, high in space.taken(last + 1, need.users[-1])
        ):
            return False
        self._assign(need, last + 1, address)
        return True

    def _assign(self, need: _Need, first: int, address: int) -> None:
        last = max(need.users[-1], first - 1)
        if first <= last:
            (self.slots if need.is_table else self.sram).take(first, last, address, need.length)
        self.loaded[need.source, need.is_table] = address, last
        if not need.is_table:
            self.top = max(self.top, address + need.length)
        for user in need.users:
            op = self.boxes[user].op
            if need.is_table:
                op = op._replace(table_slot=address // shram.TABLE_SLOT_BYTES)
            elif op.stream:
                op = op._replace(
                    stream=op.stream._replace(region=self.cutter.buffering.region, address=address)
                )
            self.boxes[user] = self.boxes[user]._replace(op=op)

    def _run(self, index: int) -> None:
        box = self.boxes[index]
        self.now = start = max(self.now, self.kernel_ends[-1], self.ready[index])
        end = start + box.cycles
        if box.op.stream and not box.buffered:  # it shares the port with the loads
            reading = box.op.stream.size * self.cutter.buffering.per_byte
            if self.port_free > start:
                end = max(end, min(start + 2 * reading, self.port_free + reading))
                self.load_ends[-1] = self.port_free = self.port_free + min(reading, self.port_free - start)
        self.kernel_ends.append(end)
