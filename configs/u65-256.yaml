version: 1
description: Ethos-U65 with 256 MACs, DRAM and a 384 KiB cache

npu:
  instruction_set: ethos-u65
  cores: 1
  micro_block: 2x2x8
  shram: 48 KiB
  clock: 1 GHz

# The memories are the high-end U65 profile of the timing adapters in Arm's ML Embedded Evaluation Kit.
axi0: # SRAM
  size: 384 KiB
  bytes_per_cycle: 16
  read_latency: 32
  write_latency: 32
  max_reads: 16
  max_writes: 16
  window: 4000
  pause: 1

axi1: # DRAM
  size: null
  bytes_per_cycle: 3.75
  read_latency: 500
  write_latency: 250
  max_reads: 24
  max_writes: 12
  window: 5000
  pause: 1000

placement:
  constants: axi1
  arena: axi1
  cache: axi0
