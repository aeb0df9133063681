version: 1
description: Ethos-U55 with 32 MACs, a shared SRAM and flash
extends: u55-128

npu:
  micro_block: 1x1x4
  shram: 16 KiB
