version: 1
description: Ethos-U55 with 256 MACs, a shared SRAM and flash
extends: u55-128

npu:
  micro_block: 2x2x8
  shram: 48 KiB
