version: 1
description: A bare Cortex-M55; everything runs in CMSIS-NN or on the host
extends: u55-128

npu: null
