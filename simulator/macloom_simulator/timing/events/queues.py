"""The command queue, the DMA queue, and the channels that read weights and scales ahead of their use."""

from macloom_simulator.jit import compiled
from macloom_simulator.timing.blocks import ceil_div
from macloom_simulator.timing.events.bus import consume, has_room, next_in_transfer, request
from macloom_simulator.timing.events.state import COPIER, RECENT, NpuState, OpLog, finish, note
from macloom_simulator.timing.layout import Records
from macloom_simulator.timing.records import (
    COMMANDS,
    DMA,
    DMA_READ,
    DMA_WAIT,
    DMA_WRITE,
    KERNEL_WAIT,
    LINK,
    SCALES,
    WEIGHTS,
    WORD_BYTES,
    MachineRecord,
    OpRecord,
)


@compiled
def run_commands(
    state: NpuState, machine: MachineRecord, ops: Records[OpRecord], logs: Records[OpLog]
) -> bool:
    """Work through the commands until one waits, for its words or for its queue. True if any was done."""
    channel, done = state.channels[COMMANDS], state.commands_done
    while state.commands_done < len(ops):
        index = state.commands_done
        op = ops[index]
        if not consume(channel, op.command_end, machine.command_delay / WORD_BYTES):
            break
        if op.kind == LINK:
            state.commands_done += 1
            continue
        is_dma, is_wait = DMA <= op.kind <= DMA_WAIT, DMA_WAIT <= op.kind <= KERNEL_WAIT
        queue = state.dmas if is_dma else state.kernels
        room = machine.dmas_in_flight if is_dma else machine.kernels_in_flight
        must_finish = queue.issued - (min(op.remaining, room) if is_wait else room - 1)
        if queue.finished < must_finish:
            break
        if op.kind < DMA:  # the kernel before needs the registers until its last job has been handed out
            if state.fetcher.kernel < queue.issued:
                break
            channel.clock = max(channel.clock, state.fetcher.ready)
        log = logs[index]
        if must_finish > 0:
            log.stalled = max(0.0, queue.ends[(must_finish - 1) % RECENT] - channel.clock)
            channel.clock += log.stalled
        log.issued = log.start = channel.clock
        if not is_wait:
            queue.ops[queue.issued % RECENT] = index
            queue.issued += 1
        state.commands_done += 1
    transfer, port = state.commands, machine.ports[state.commands.port]
    if channel.beats == 0 and channel.asked < transfer.lengths[0] and has_room(channel, port.burst):
        beats = next_in_transfer(channel, transfer, transfer.rows, port, port.burst)
        request(channel, min(state.commands_done, len(ops) - 1), transfer.port, beats, 0.0)
    return bool(state.commands_done != done)


@compiled
def read_ahead(
    state: NpuState, machine: MachineRecord, ops: Records[OpRecord], logs: Records[OpLog], which: int
) -> None:
    """Ask for the next burst of weights, of scales or of a DMA's source, if the channel's buffer has room.

    A kernel reads its weights and scales again for each position of a block in height and width. An indexed
    DMA reads its indices first, and then waits for them.
    """
    channel = state.channels[which]
    queue = state.dmas if which == DMA_READ else state.kernels
    while channel.beats == 0 and channel.turn < queue.issued:
        index = queue.ops[channel.turn % RECENT]
        op = ops[index]
        log = logs[index]
        transfer = op.weights if which == WEIGHTS else op.scales if which == SCALES else op.source
        is_indices = which == DMA_READ and op.indices.size > 0 and not channel.has_indices
        if is_indices:
            transfer = op.indices
        elif which == WEIGHTS:
            channel.capacity = op.rates.weight_buffer
        port = machine.ports[transfer.port]
        longest = min(port.burst, max(machine.scale_burst, port.beat)) if which == SCALES else port.burst
        if not has_room(channel, longest):
            return
        if channel.rows == 0:
            channel.rows = transfer.rows if transfer.size else 0
            if which != DMA_READ:
                channel.rows *= ceil_div(op.height, op.block_height)
                channel.rows *= ceil_div(op.width, op.block_width)
        beats = next_in_transfer(channel, transfer, channel.rows, port, longest)
        if beats:
            request(channel, index, transfer.port, beats, max(log.issued, channel.held_until))
        elif is_indices:
            channel.rows, channel.has_indices, channel.held_until = 0, True, channel.last_completion
        else:
            channel.rows, channel.has_indices = 0, False
            channel.turn += 1


@compiled
def run_dma(state: NpuState, machine: MachineRecord, ops: Records[OpRecord], logs: Records[OpLog]) -> bool:
    """Write out what the oldest DMA has read; SHRAM takes it as it comes. True if the DMA is finished."""
    reader, writer, queue = state.channels[DMA_READ], state.channels[DMA_WRITE], state.dmas
    if writer.beats or queue.finished == queue.issued:
        return False
    index = queue.ops[queue.finished % RECENT]
    op = ops[index]
    log = logs[index]
    port, size = machine.ports[op.target.port], op.source.size * op.source.rows
    if state.dma_beats == 0 and writer.asked < state.dma_bytes + size:
        state.dma_beats = next_in_transfer(writer, op.target, op.target.rows, port, port.burst)
    reader.clock = max(reader.clock, writer.last_issue)
    index_bytes = state.index_bytes + op.indices.size * op.indices.rows
    if not consume(reader, index_bytes + (writer.asked if state.dma_beats else state.dma_bytes + size), 0.0):
        return False
    if state.dma_beats:
        request(writer, index, op.target.port, state.dma_beats, reader.clock)
        state.dma_beats = 0
        return False
    state.dma_bytes = writer.asked = state.dma_bytes + size
    state.index_bytes, writer.row, writer.span = index_bytes, 0, 0
    log.start = max(log.issued, queue.ends[(queue.finished - 1) % RECENT])
    finish(queue, log, max(max(log.issued, reader.clock), writer.last_completion))
    note(log, COPIER, log.start, log.end, log.end - log.start)
    return True
