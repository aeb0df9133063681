# Source: RZG3E_DIRECT_DRIVE with Dedicated_Sram in RZG3E_vela.ini of github.com/renesas-rz/rz-ethos-u.
# Assumed: the NPU is a U55 with 256 MACs (the file scales its clocks to a 64-bit bus); only the NPU limits
# pending transactions. The file gives no latencies, so they are 0 as in Vela, and DRAM looks faster than it is.
version: 1
description: Renesas RZ/G3E, with a U55-256, DRAM and a 244 KiB cache (Renesas's Vela parameters)
extends: u55-256

npu:
  clock: 1 GHz

axi0: # SRAM
  size: 244 KiB
  bytes_per_cycle: 8
  read_latency: 0
  write_latency: 0
  max_reads: null
  max_writes: null
  window: 1
  pause: 0

axi1: # DRAM
  bytes_per_cycle: 8
  read_latency: 0
  write_latency: 0
  max_reads: null
  max_writes: null
  window: 1
  pause: 0

placement:
  arena: axi1
