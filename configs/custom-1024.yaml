# An NPU that Arm does not make. Copy this file to design your own: whatever it leaves out is derived,
# and `macloom config FILE` prints the result.
version: 1
description: An NPU that Arm does not make, with 1024 MACs in two cores

npu:
  instruction_set: ethos-u65 # the one that can address a second core
  cores: 2                   # they share out the output channels
  micro_block: 2x4x8         # outputs in a step, height x width x depth; each takes 8 MACs a cycle
  shram: 60 KiB              # in each core, for input blocks, accumulators and tables; at most 63 KiB
  clock: 800 MHz
  features:                  # switch one off, and the compiler does without it
    int16: true
    tables: true
    upscaling: true

axi0:                        # a wide SRAM on the chip
  size: null                 # no limit; a size here is a budget that the compiler must keep
  beat_bytes: 16
  bytes_per_cycle: 32        # reads and writes together
  read_latency: 16           # in NPU cycles
  write_latency: 16
  max_reads: 16              # transactions that may be pending
  max_writes: 16

axi1:                        # slower memory outside it
  size: null
  beat_bytes: 16
  bytes_per_cycle: 4
  read_latency: 120
  write_latency: 60
  max_reads: 16
  max_writes: 8

placement:                   # the arena and the cache share a memory, so there is no separate cache
  constants: axi1
  arena: axi0
  cache: axi0
