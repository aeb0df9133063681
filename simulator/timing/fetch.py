"""The input unit: it divides kernels into jobs, reads each job's input, and loads it into one of two buffers."""

from simulator.timing import bursts, costs
from simulator.timing.bus import consume, has_room, request
from simulator.timing.helper import helper
from simulator.timing.state import FETCH, RECENT, note
from simulator.timing.tables import ELEMENTWISE, INPUT, Record, Table

INPUT_BUFFERS = 2
_BLOCKED = -1.0


@helper
def run_loader(state: Record, ops: Table, logs: Table) -> bool:
    """Move the oldest job's input from the channel into SHRAM, once a buffer is free. True if it is all in."""
    if state.jobs_loaded == state.jobs_begun:
        return False
    channel, job = state.channels[INPUT], state.jobs[state.jobs_loaded % RECENT]
    freed = state.jobs[(state.jobs_loaded - INPUT_BUFFERS) % RECENT].finish
    if freed == _BLOCKED:
        return False
    start, is_all_asked = max(freed, job.ready), state.jobs_loaded < state.jobs_fetched
    channel.clock = max(channel.clock, start)
    until = job.input_end if is_all_asked else channel.asked
    if not (consume(channel, until, job.cycles_per_byte) and is_all_asked):
        return False
    job.arrival = channel.clock
    log: Record = logs[job.row]
    if job.input_end > job.input_start:
        note(log, FETCH, start, job.arrival, job.arrival - max(start, log.last[FETCH]))
    state.jobs_loaded += 1
    return True


@helper
def run_fetcher(state: Record, machine: Record, ops: Table, logs: Table) -> bool:
    """Ask for the next burst of input. True if a job's input is now all on its way."""
    fetcher, channel = state.fetcher, state.channels[INPUT]
    if channel.beats or fetcher.kernel == state.kernels.issued:
        return False
    row = state.kernels.rows[fetcher.kernel % RECENT]
    op: Record = ops[row]
    log: Record = logs[row]
    job = state.jobs[state.jobs_fetched % RECENT]
    if state.jobs_begun == state.jobs_fetched:
        job.ready = _may_start(state, machine, ops, op, log)
        if job.ready == _BLOCKED:
            return False
        _begin_job(state, machine, op, row)
    if bursts.is_over(fetcher.walk) and fetcher.map == 0 and op.ifm2.depth:
        fetcher.map = 1
        _walk_operand(fetcher, op.ifm2)
    if bursts.is_over(fetcher.walk):
        _end_job(state, op, log)
        return True
    fm = op.ifm2 if fetcher.map else op.ifm
    if has_room(channel, machine.ports[fm.port].burst):
        size, beats = bursts.next_burst(fetcher.walk, fm, machine.ports[fm.port])
        channel.asked += size
        request(channel, row, fm.port, beats, job.ready)
    return False


@helper
def _may_start(state: Record, machine: Record, ops: Table, op: Record, log: Record) -> float:
    """When the next job is next in line for a buffer, and BLOCKDEP lets it read."""
    fetcher = state.fetcher
    freed = state.jobs[(state.jobs_begun - INPUT_BUFFERS - 1) % RECENT].finish
    if freed == _BLOCKED:
        return _BLOCKED
    time: float = max(freed, log.issued + machine.kernel_delay)
    if fetcher.job_in_op == 0:
        fetcher.first_block = state.blocks_begun
    if fetcher.kernel == 0 or fetcher.job_in_op > op.blockdep:
        return time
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
    return time


@helper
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
    job.input_start = state.channels[INPUT].asked
    job.cycles_per_byte = costs.load_cycles_per_byte(machine, op, back - front)
    fetcher.map, fetcher.ready = 0, job.ready
    state.jobs_begun += 1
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
    bursts.begin(fetcher.walk, bursts.ANY_DEPTH)


@helper
def _extent(
    start: int, stop: int, stride: int, offset: int, kernel: int, up: int, size: int
) -> tuple[int, int]:
    """The input rows or columns under these outputs, without the padding."""
    return max(0, start * stride + offset) // up, min(
        size, costs.parts((stop - 1) * stride + offset + kernel, up)
    )


@helper
def _walk_operand(fetcher: Record, fm: Record) -> None:
    """An elementwise operand is read under the block, and once along an axis that is broadcast."""
    box = fetcher.box
    top, bottom = (0, 1) if fm.height == 1 else (box.top, box.bottom)
    left, right = (0, 1) if fm.width == 1 else (box.left, box.right)
    front, back = (0, 1) if fm.depth == 1 else (box.front, box.back)
    bursts.set_box(fetcher.walk.box, top, bottom, left, right, front, back)
    bursts.begin(fetcher.walk, bursts.ANY_DEPTH)


@helper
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


@helper
def _end_job(state: Record, op: Record, log: Record) -> None:
    fetcher, job = state.fetcher, state.jobs[state.jobs_fetched % RECENT]
    job.input_end = state.channels[INPUT].asked
    if fetcher.job_in_op == 0:
        log.start = job.ready
    state.jobs_fetched += 1
    fetcher.job_in_op += 1
    fetcher.job_in_block = 0 if job.closes_block else fetcher.job_in_block + 1
    if job.closes_block and fetcher.box.back == op.ofm.depth:
        fetcher.weights_start = job.weights_end = fetcher.weights_start + costs.stream_bytes(op.weights)
        fetcher.scales_start += costs.stream_bytes(op.scales)
        if state.blocks[job.block % RECENT].closes_op:
            fetcher.kernel += 1
            fetcher.job_in_op = 0
