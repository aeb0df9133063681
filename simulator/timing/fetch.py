"""The input unit: it divides kernels into jobs, and fetches each job's input into one of two buffers."""

from numba.extending import register_jitable

from simulator.timing import bursts, costs
from simulator.timing.bus import request
from simulator.timing.state import FETCH, RECENT, note
from simulator.timing.tables import ELEMENTWISE, INPUT, Record, Table

INPUT_BUFFERS = 2
_ANY_DEPTH = 1 << 20
_BLOCKED = -1.0


@register_jitable
def run_fetcher(state: Record, machine: Record, ops: Table, logs: Table) -> bool:
    """Ask for the next burst of input. True if a job's input is now all on its way."""
    fetcher, channel = state.fetcher, state.channels[INPUT]
    if channel.beats or fetcher.kernel == state.kernels.issued:
        return False
    row = state.kernels.rows[fetcher.kernel % RECENT]
    op: Record = ops[row]
    log: Record = logs[row]
    if not fetcher.is_busy:
        fetcher.ready = _may_start(state, machine, ops, op, log)
        if fetcher.ready == _BLOCKED:
            return False
        _begin_job(state, machine, op, row)
    if bursts.is_over(fetcher.walk) and fetcher.map == 0 and op.ifm2.depth:
        fetcher.map = 1
        _walk_operand(fetcher, op.ifm2)
    if not bursts.is_over(fetcher.walk):
        fm = op.ifm2 if fetcher.map else op.ifm
        _, beats = bursts.next_burst(fetcher.walk, fm, machine.ports[fm.port])
        request(channel, row, fm.port, beats, fetcher.ready)
        return False
    _end_job(state, op, log)
    return True


@register_jitable
def _may_start(state: Record, machine: Record, ops: Table, op: Record, log: Record) -> float:
    """When the next job has a free buffer, and BLOCKDEP lets it read."""
    fetcher = state.fetcher
    time = log.issued + machine.kernel_delay
    older = state.jobs_fetched - INPUT_BUFFERS
    if older >= 0:
        freed = state.jobs[older % RECENT].finish
        if freed == _BLOCKED:
            return _BLOCKED
        time = max(time, freed)
    if fetcher.job_in_op == 0:
        fetcher.first_block = state.blocks_begun
    if fetcher.kernel == 0 or fetcher.job_in_op > op.blockdep:
        return float(time)
    written = fetcher.first_block - (op.blockdep - fetcher.job_in_op)
    if written > state.blocks_written:
        return _BLOCKED
    if written > 0:
        time = max(time, state.blocks[(written - 1) % RECENT].written)
    previous: Record = ops[state.kernels.rows[(fetcher.kernel - 1) % RECENT]]
    if op.ifm_end > previous.accumulator_start:  # the new input would land on live accumulators
        if state.blocks_written < fetcher.first_block:
            return _BLOCKED
        time = max(time, state.blocks[(fetcher.first_block - 1) % RECENT].drained)
    return float(time)


@register_jitable
def _begin_job(state: Record, machine: Record, op: Record, row: int) -> None:
    fetcher, job = state.fetcher, state.jobs[state.jobs_fetched % RECENT]
    if fetcher.job_in_block == 0:
        _begin_block(state, op, row)
    box = fetcher.box
    slice_index, sub_kernel = divmod(fetcher.job_in_block, costs.sub_kernel_count(op))
    top, left, height, width = costs.sub_kernel(op, sub_kernel)
    front, back = box.front, box.back
    if costs.reads_all_channels(op):
        front = slice_index * op.slice_depth
        back = min(front + op.slice_depth, op.ifm.depth)
    steps = costs.steps(op, height, width, back - front)
    mac, decoder = costs.step_cycles(machine, op, box.bottom - box.top, box.right - box.left)
    layers = costs.layers(machine, box.back - box.front)
    job.row, job.block, job.finish = row, state.blocks_begun - 1, _BLOCKED
    job.mac_cycles, job.decoder_cycles = steps * layers * mac, steps * layers * decoder
    job.opens_block, job.closes_block = (
        fetcher.job_in_block == 0,
        fetcher.job_in_block + 1 == fetcher.jobs_in_block,
    )
    # The stream does not say where a job's weights end, so each takes a share by the number it decodes.
    fetcher.steps_done += steps
    channels = box.front + (box.back - box.front) * fetcher.steps_done / fetcher.block_steps
    job.weights_end = fetcher.weights_start + int(costs.stream_bytes(op.weights) * channels / op.ofm.depth)
    fetcher.is_busy, fetcher.map, fetcher.bursts_before = True, 0, state.channels[INPUT].issued
    if op.kind == ELEMENTWISE:
        _walk_operand(fetcher, op.ifm)
        return
    top, bottom = _extent(
        box.top, box.bottom, op.stride_y, top - op.pad_top, height, op.upscale, op.ifm.height
    )
    left, right = _extent(
        box.left, box.right, op.stride_x, left - op.pad_left, width, op.upscale, op.ifm.width
    )
    is_resident = box.front > 0 and costs.keeps_input(op)
    bursts.set_box(fetcher.walk.box, top, top if is_resident else bottom, left, right, front, back)
    bursts.begin(fetcher.walk, _ANY_DEPTH)


@register_jitable
def _extent(
    start: int, stop: int, stride: int, offset: int, kernel: int, up: int, size: int
) -> tuple[int, int]:
    """The input rows or columns under these outputs, without the padding."""
    return max(0, start * stride + offset) // up, min(
        size, costs.parts((stop - 1) * stride + offset + kernel, up)
    )


@register_jitable
def _walk_operand(fetcher: Record, fm: Record) -> None:
    """An elementwise operand is read under the block, and once along an axis that is broadcast."""
    box = fetcher.box
    top, bottom = (0, 1) if fm.height == 1 else (box.top, box.bottom)
    left, right = (0, 1) if fm.width == 1 else (box.left, box.right)
    front, back = (0, 1) if fm.depth == 1 else (box.front, box.back)
    bursts.set_box(fetcher.walk.box, top, bottom, left, right, front, back)
    bursts.begin(fetcher.walk, _ANY_DEPTH)


@register_jitable
def _begin_block(state: Record, op: Record, row: int) -> None:
    """Blocks run through the depth first, then the width, then the height."""
    fetcher, block, ofm = state.fetcher, state.blocks[state.blocks_begun % RECENT], op.ofm
    box = fetcher.box
    top, left, front = box.top, box.left, box.back
    if fetcher.job_in_op == 0:
        top = left = front = 0
        fetcher.jobs_in_block = costs.slice_count(op) * costs.sub_kernel_count(op)
        fetcher.block_steps = max(1.0, costs.block_steps(op))
    elif front == ofm.depth:
        top, left, front = (top, box.right, 0) if box.right < ofm.width else (box.bottom, 0, 0)
    bottom, right = min(top + op.block_height, ofm.height), min(left + op.block_width, ofm.width)
    back = min(front + op.block_depth, ofm.depth)
    bursts.set_box(box, top, bottom, left, right, front, back)
    bursts.set_box(block.box, top, bottom, left, right, front, back)
    block.row, block.closes_op = row, bottom == ofm.height and right == ofm.width and back == ofm.depth
    block.scales_end = fetcher.scales_start + costs.stream_bytes(op.scales) * back // ofm.depth
    fetcher.steps_done = 0.0
    state.blocks_begun += 1


@register_jitable
def _end_job(state: Record, op: Record, log: Record) -> None:
    fetcher, channel, job = state.fetcher, state.channels[INPUT], state.jobs[state.jobs_fetched % RECENT]
    job.arrival = max(fetcher.ready, channel.last_completion)
    if fetcher.job_in_op == 0:
        log.start = fetcher.ready
    if channel.issued > fetcher.bursts_before:
        note(log, FETCH, fetcher.ready, job.arrival, job.arrival - max(fetcher.ready, log.last[FETCH]))
    state.jobs_fetched += 1
    fetcher.is_busy = False
    fetcher.job_in_op += 1
    fetcher.job_in_block = 0 if job.closes_block else fetcher.job_in_block + 1
    if job.closes_block and fetcher.box.back == op.ofm.depth:
        fetcher.weights_start = job.weights_end = fetcher.weights_start + costs.stream_bytes(op.weights)
        fetcher.scales_start += costs.stream_bytes(op.scales)
        if state.blocks[job.block % RECENT].closes_op:
            fetcher.kernel += 1
            fetcher.job_in_op = 0
