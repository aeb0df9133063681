"""Dividing kernels into blocks, bands, strips and jobs, each with its costs and its room in the RAMs."""

from macloom_simulator.jit import compiled
from macloom_simulator.timing.blocks import (
    accumulator_room,
    band_height,
    ceil_div,
    input_room,
    kept_slices,
    layers,
    mac_cycles,
    strip_depth,
)
from macloom_simulator.timing.events import bursts
from macloom_simulator.timing.events.state import BLOCKED, RECENT, FetcherState, NpuState, OpLog, StripState
from macloom_simulator.timing.records import ELEMENTWISE, INPUT, MOST_STRIPS, MachineRecord, OpRecord


@compiled
def begin_job(state: NpuState, machine: MachineRecord, op: OpRecord, index: int, log: OpLog) -> None:
    """Work out the next job's costs, and start on its input. Jobs go through sub-windows, then slices."""
    fetcher, job, jobs = state.fetcher, state.jobs[state.jobs_begun % RECENT], op.jobs
    if fetcher.job_in_op == fetcher.rows_left == 0:
        log.start = job.ready
        _begin_kernel(fetcher, machine, op)
    if fetcher.job_in_band == 0:
        _begin_band(state, machine, op, index, job.ready)
    strip, sub_windows = state.strips[fetcher.first_strip % RECENT], jobs.sub_rows * jobs.sub_columns
    box, block = fetcher.band, fetcher.box
    turn, sub_window = fetcher.job_in_band // sub_windows, fetcher.job_in_band % sub_windows
    part = jobs.slices - 1 - turn if fetcher.is_backwards else turn
    down, across = sub_window // jobs.sub_columns, sub_window % jobs.sub_columns
    if jobs.columns_first:
        down, across = sub_window % jobs.sub_rows, sub_window // jobs.sub_rows
    kind = 4 * (part + 1 == jobs.slices) + 2 * (down + 1 == jobs.sub_rows) + (across + 1 == jobs.sub_columns)
    sets = jobs.sets[kind] * layers(op, box.back - box.front)
    job.op, job.strip, job.finish = index, fetcher.first_strip, BLOCKED
    job.strips = state.strips_begun - job.strip
    job.mac_cycles = sets * mac_cycles(op, box.bottom - box.top, box.right - box.left)
    job.decoder_cycles = (
        sets * op.rates.decoder_cycles * ((box.bottom - box.top) / (block.bottom - block.top))
    )
    job.opens_band = fetcher.job_in_band == 0
    job.closes_band = fetcher.job_in_band + 1 == jobs.slices * sub_windows
    # The stream does not say where a job's weights end, so each takes a share by the number it decodes.
    fetcher.sets_done += jobs.sets[kind]
    channels = box.front + (box.back - box.front) * fetcher.sets_done / max(1.0, jobs.block_sets)
    job.weights_end = fetcher.weights_start + int(op.weights.size * channels / op.depth)
    job.input_start = state.channels[INPUT].asked
    _place_job(state, machine)
    fetcher.reads_ifm2, fetcher.ready = False, job.ready
    state.jobs_begun += 1
    if op.kind == ELEMENTWISE:
        bursts.begin_operand(fetcher.walk, op.ifm, box, bursts.ANY_DEPTH)
        return
    bursts.begin_window(fetcher.walk, op, box, part, down, across)
    if box.front > 0 and turn < fetcher.kept:
        fetcher.walk.y = fetcher.walk.box.bottom
    elif not strip.opens_block:
        bursts.skip_shared_rows(fetcher.walk, op, box)


@compiled
def end_job(state: NpuState, op: OpRecord) -> None:
    """Note that all the present job's input has been asked for."""
    fetcher, job = state.fetcher, state.jobs[state.jobs_fetched % RECENT]
    job.input_end = state.channels[INPUT].asked
    state.jobs_fetched += 1
    fetcher.job_in_band = 0 if job.closes_band else fetcher.job_in_band + 1
    if fetcher.rows_left:
        return
    fetcher.job_in_op += 1
    if job.closes_band and fetcher.box.back == op.depth:  # a pass over the weights and scales ends
        fetcher.weights_start = job.weights_end = fetcher.weights_start + op.weights.size
        fetcher.scales_start += op.scales.size
        if state.strips[(state.strips_begun - 1) % RECENT].closes_op:
            fetcher.kernel += 1
            fetcher.job_in_op = 0


@compiled
def _begin_kernel(fetcher: FetcherState, machine: MachineRecord, op: OpRecord) -> None:
    height = min(op.block_height, op.height)
    fetcher.band_height = band_height(op, height)
    fetcher.in_flight = machine.jobs_in_flight * ceil_div(height, fetcher.band_height)
    room = input_room(machine, op, op.block_height, op.block_width, op.block_depth)
    fetcher.kept = kept_slices(machine, op, room)


@compiled
def _begin_block(state: NpuState, op: OpRecord) -> None:
    """Move on to a kernel's next block. Blocks go through the depth, then the width, then the height."""
    fetcher = state.fetcher
    box = fetcher.box
    box.front = box.back
    if fetcher.job_in_op == 0:
        box.top = box.left = box.front = 0
    elif box.back == op.depth:
        box.left, box.front = box.right, 0
        if box.right == op.width:
            box.top, box.left = box.bottom, 0
    box.bottom = min(box.top + op.block_height, op.height)
    box.right = min(box.left + op.block_width, op.width)
    box.back = min(box.front + op.block_depth, op.depth)
    fetcher.rows_left = box.bottom - box.top
    fetcher.is_backwards = op.jobs.alternates and box.front > 0 and not fetcher.is_backwards
    state.blocks_begun += 1


@compiled
def _begin_band(state: NpuState, machine: MachineRecord, op: OpRecord, index: int, ready: float) -> None:
    """Move on to the next band of the present block, or to the next block, and begin all its strips."""
    fetcher = state.fetcher
    opens_block = fetcher.rows_left == 0
    if opens_block:
        _begin_block(state, op)
    fetcher.band = fetcher.box
    band, height = fetcher.band, min(fetcher.rows_left, fetcher.band_height)
    band.top = band.bottom - fetcher.rows_left
    band.bottom = band.top + height
    fetcher.rows_left -= height
    depth = band.back - band.front
    fetcher.input_room = input_room(machine, op, height, band.right - band.left, depth)
    fetcher.first_strip, fetcher.sets_done = state.strips_begun, 0.0
    step = strip_depth(op, depth)
    for front in range(band.front, band.back, step):
        strip = state.strips[state.strips_begun % RECENT]
        strip.box, strip.op, strip.ready = band, index, ready
        strip.box.front, strip.box.back = front, min(front + step, band.back)
        strip.opens_block = opens_block and front == band.front
        _begin_strip(state, machine, op, strip)


@compiled
def _begin_strip(state: NpuState, machine: MachineRecord, op: OpRecord, strip: StripState) -> None:
    fetcher, box = state.fetcher, strip.box
    block, depth = fetcher.box, box.back - box.front
    strip.closes_block = box.bottom == block.bottom and box.back == block.back
    strip.closes_op = box.bottom == op.height and box.right == op.width and box.back == op.depth
    # The NPU finishes one layer's rows before the next layer's, so it needs a block's scales only gradually.
    channels = box.back - depth * fetcher.rows_left / (block.bottom - block.top)
    strip.scales_end = fetcher.scales_start + int(op.rates.scale_bytes * (channels / op.depth))
    strip.operands_end = state.strips[(state.strips_begun - 1) % RECENT].operands_end
    for operand in range(op.operand_count):
        bursts.begin_operand(fetcher.walk, op.operands[operand], box, bursts.ANY_DEPTH)
        strip.operands_end += bursts.box_bytes(op.operands[operand], fetcher.walk.box)
    room = accumulator_room(machine, op, box.bottom - box.top, box.right - box.left, depth)
    _place_strip(state, machine, strip, room)
    state.strips_begun += 1


@compiled
def _place_job(state: NpuState, machine: MachineRecord) -> None:
    """Give the next job its room. The input RAM is a ring, so it takes that of the oldest jobs."""
    number, jobs = state.jobs_begun, state.jobs
    job, before = jobs[number % RECENT], jobs[(number - 1) % RECENT]
    job.room_end = before.room_end + state.fetcher.input_room
    job.displaces = max(before.displaces if number else -1, number - state.fetcher.in_flight)
    while job.room_end - jobs[job.displaces % RECENT].room_end > machine.input_ram:
        job.displaces += 1


@compiled
def _place_strip(state: NpuState, machine: MachineRecord, strip: StripState, room: int) -> None:
    """Give the next strip its room in the accumulator RAM, which is a ring too."""
    number, strips = state.strips_begun, state.strips
    before = strips[(number - 1) % RECENT]
    strip.room_end = before.room_end + room
    strip.displaces = max(before.displaces if number else -1, number - machine.jobs_in_flight * MOST_STRIPS)
    while (
        strip.room_end - strips[strip.displaces % RECENT].room_end > machine.accumulator_ram
        and strip.displaces + 1 < state.fetcher.first_strip  # a band that is too large has the RAM to itself
    ):
        strip.displaces += 1
