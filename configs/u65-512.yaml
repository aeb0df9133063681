version: 1
description: Ethos-U65 with 512 MACs in two cores, DRAM and a 384 KiB cache
extends: u65-256

npu:
  cores: 2
