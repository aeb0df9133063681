version: 1
description: Ethos-U55 with 128 MACs, a shared SRAM and flash

npu:
  cores: 1 # a second core brings the instruction set and the bus of the U65
  micro_block: 1x2x8
  shram: 24 KiB
  clock: 500 MHz

# The memories are the high-end U55 profile of the timing adapters in Arm's ML Embedded Evaluation Kit.
axi0: # SRAM
  size: null
  bytes_per_cycle: 8
  read_latency: 32
  write_latency: 32
  max_reads: 8
  max_writes: 8
  window: 4000
  pause: 1

axi1: # flash
  size: null
  bytes_per_cycle: 1
  read_latency: 64
  write_latency: 0
  max_reads: 2
  max_writes: null
  window: 400
  pause: 80

placement:
  constants: axi1
  arena: axi0
  cache: axi0
