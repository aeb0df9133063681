# Source: the Vela system configuration RA8P1 of a public compile script, whose publisher is not confirmed.
# A tool that carries Renesas's copyright uses 4 bytes a cycle and a latency of 8 instead.
# Assumed: the NPU has 256 MACs; weights are in flash and the arena in SRAM; the CPU leaves the memories idle.
version: 1
description: Renesas RA8P1, with a U55-256, SRAM and on-chip flash (unconfirmed Vela parameters)
extends: u55-256

npu:
  clock: 500 MHz

axi0: # SRAM
  bytes_per_cycle: 3.72
  read_latency: 32
  write_latency: 32
  max_reads: 4
  max_writes: 4
  window: 1
  pause: 0

axi1: # on-chip flash
  bytes_per_cycle: 3.72
  read_latency: 64
  write_latency: 0
  max_reads: 2
  max_writes: null
  window: 1
  pause: 0
