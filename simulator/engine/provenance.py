"""Which weights are known before the stream runs: the constants, and what DMAs have copied from them."""

from collections.abc import Iterator, Sequence

from simulator.engine.memory import Job, Memory
from simulator.engine.views import Extent, overlap
from simulator.isa.ops import CONSTANTS_REGION, Dma

Origins = tuple[Extent, ...]  # of a job's streams, as offsets into the constants


class _Copies:
    """Ranges of addresses, each with the offset of the constants that it holds for now."""

    def __init__(self) -> None:
        self._ranges: list[tuple[int, int, int]] = []

    def add(self, start: int, end: int, offset: int) -> None:
        for earlier in self._ranges:
            if earlier[1] == start and earlier[2] + start - earlier[0] == offset:
                self._ranges.remove(earlier)
                start, _, offset = earlier
                break
        self._ranges.append((start, end, offset))

    def forget(self, low: int, high: int) -> None:
        kept = []
        for start, end, offset in self._ranges:
            if start < low:
                kept.append((start, min(end, low), offset))
            if end > high:
                kept.append((max(start, high), end, offset + max(high - start, 0)))
        self._ranges = kept[-_MOST_COPIES:]

    def find(self, low: int, high: int) -> int | None:
        for start, end, offset in reversed(self._ranges):
            if start <= low and high <= end:
                return offset + low - start
        return None


_MOST_COPIES = 256  # forgetting one is always safe, and keeps the search short


def trace(jobs: Sequence[Job], memory: Memory) -> Iterator[Origins | None]:
    """For each job, where its streams came from; None if they are known only when it runs."""
    constants = _constants(jobs, memory)
    copies = _Copies()

    def origin(start: int, end: int) -> Extent | None:
        if start == end:
            return 0, 0
        offset = (
            start - constants[0] if constants[0] <= start and end <= constants[1] else copies.find(start, end)
        )
        return None if offset is None else (offset, offset + end - start)

    for job in jobs:
        origins = tuple(filter(None, (origin(*stream) for stream in job.streams)))
        yield origins if len(origins) == len(job.streams) else None
        if job.target.shape.size:
            is_plain_copy = isinstance(job.op, Dma) and job.op.rows == job.op.planes == 1
            copied = origin(*job.sources[0].extents()[0]) if is_plain_copy else None
            for extent in job.target.extents():
                copies.forget(*extent)
            if copied:
                copies.add(*job.target.extents()[0], copied[0])


def _constants(jobs: Sequence[Job], memory: Memory) -> Extent:
    """Region 0, provided that neither the stream nor the host, through another region, can change it."""
    constants = memory.extents.get(CONSTANTS_REGION, (0, 0))
    others = [extent for number, extent in memory.extents.items() if number != CONSTANTS_REGION]
    is_written = any(constants[0] <= job.target.address < constants[1] for job in jobs)
    return (0, 0) if is_written or overlap([constants], others) else constants
