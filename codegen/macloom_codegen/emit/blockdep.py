"""BLOCKDEP: how far a kernel may run ahead of the end of the one before it."""

from collections.abc import Iterator, Sequence
from itertools import islice, product, starmap

from macloom_codegen.emit.footprints import Box, extents, overlap, runs_of
from macloom_simulator.isa.instruction_set import InstructionSet
from macloom_simulator.isa.ops import FeatureMap, Function, Kernel, Mode
from macloom_simulator.support.integers import ceil_div


def largest_safe(previous: Kernel, op: Kernel, isa: InstructionSet, links: Sequence[Kernel] = ()) -> int:
    """The largest BLOCKDEP with which `op` cannot read what `previous` has yet to write.

    With BLOCKDEP d, job i may read while the last d - i blocks of `previous` are unwritten. So if job i
    reads what the block k from the end writes, d can be at most i + k. If `op` begins a chain,
    `links` are the rest of it, and what they read for a block counts as read by each of its jobs.
    """
    had_table, has_table = (kernel.activation.function is Function.TABLE for kernel in (previous, op))
    if had_table and not has_table and not isa.shram.keeps_tables:
        return 0  # its accumulators would overwrite the table while that is in use
    if any(_broadcasts_output(previous, each) for each in (op, *links)):
        return 0  # when the NPU fetches such an operand is not published, and Vela never lets it run ahead
    if previous.ofm.is_reordered:
        return 0  # nor is the order in which such an output is written
    most = isa.limits.blockdep
    unwritten = [list(runs_of(previous.ofm, box)) for box in islice(_blocks(previous, most, -1), most)]
    allowed = most
    jobs = (
        [*reads, *(read for link in links for read in _operands(link, block))]
        for block in _blocks(op, most)
        for reads in _jobs(op, block, isa.job_shape(op).deepest)
    )
    for job, reads in enumerate(jobs):
        if job >= allowed:
            break
        read = [runs for fm, box in reads if fm.region == previous.ofm.region for runs in runs_of(fm, box)]
        for from_end, written in enumerate(unwritten):
            if job + from_end < allowed and any(a.overlaps(b) for a in read for b in written):
                allowed = job + from_end
    return allowed


def _broadcasts_output(previous: Kernel, op: Kernel) -> bool:
    """Whether `op` has a broadcast IFM2 of which `previous` writes a part."""
    second = op.ifm2
    if not (op.mode.is_elementwise and isinstance(second, FeatureMap)) or second.shape == op.ofm.shape:
        return False
    return any(overlap(read, written) for read in extents(second) for written in extents(previous.ofm))


def _blocks(op: Kernel, most: int, direction: int = 1) -> Iterator[Box]:
    """Blocks in the NPU's order (depth, then width, then height), or backwards, up to the first `most`."""
    axes = [
        [range(start, min(start + step, total)) for start in range(0, total, step)[::direction][:most]]
        for total, step in zip(op.ofm.shape, op.block, strict=True)
    ]
    return starmap(Box, product(*axes))


def _jobs(op: Kernel, block: Box, depth: int) -> Iterator[list[tuple[FeatureMap, Box]]]:
    """For each job of a block, the boxes that it reads. A CONV's job takes `depth` input channels."""
    window, ifm = op.window, op.ifm
    if op.mode.is_elementwise:
        yield _operands(op, block)
    elif op.mode.is_resize or op.ifm2:  # all of them at once, since when each part is read is not published
        yield [(fm, Box(*map(range, fm.shape))) for fm in op.inputs]
    else:
        factor, (height, width, channels) = window.upscale.factor, ifm.shape
        rows = _inputs(block.rows, window.stride_y, window.height, window.padding.top, factor, height)
        columns = _inputs(block.columns, window.stride_x, window.width, window.padding.left, factor, width)
        if op.mode is Mode.CONV:
            for start in range(0, channels, depth):
                yield [(ifm, Box(rows, columns, range(start, min(start + depth, channels))))]
        else:
            yield [
                (ifm, Box(rows, columns, range(channels) if op.mode.reads_all_channels else block.channels))
            ]


def _operands(op: Kernel, block: Box) -> list[tuple[FeatureMap, Box]]:
    """The boxes that a block of an elementwise kernel reads."""
    return [(fm, _broadcast(block, fm)) for fm in op.inputs]


def _inputs(outputs: range, stride: int, size: int, padding: int, factor: int, available: int) -> range:
    """The rows or columns that a window reads for some outputs, from an input upscaled by `factor`."""
    start, stop = outputs.start * stride - padding, (outputs.stop - 1) * stride + size - padding
    return range(max(start, 0) // factor, min(ceil_div(stop, factor), available))


def _broadcast(block: Box, fm: FeatureMap) -> Box:
    """The part of an elementwise operand that a block reads."""
    return Box(*(range(1) if length == 1 else part for part, length in zip(block, fm.shape, strict=True)))
