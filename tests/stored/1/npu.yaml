version: 1
extends: u55-64
npu:
  clock: 400 MHz
axi0:
  size: 256 KiB
