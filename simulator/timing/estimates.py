"""The cheap door: what one operation adds to a stream of operations that run back to back."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from simulator.config.description import Config
from simulator.isa.ops import Dma, Kernel
from simulator.timing.tables import tables_for


def estimate(op: Kernel | Dma, config: Config) -> float:
    from simulator.timing.loads import LOAD, op_loads

    tables, loads = tables_for(config), np.zeros(1, LOAD)
    op_loads(tables.machine, tables.ops([op]), loads)
    return float(loads["cycles"][0])


def estimate_blocks(op: Kernel, blocks: ArrayLike, config: Config) -> NDArray[np.float64]:
    """The estimate of `op` with each row (height, width, depth) of `blocks` in place of its own block."""
    from simulator.timing.loads import LOAD, block_cycles

    tables, rows = tables_for(config), np.require(blocks, np.int64, "CW").reshape(-1, 3)
    cycles = np.empty(len(rows))
    block_cycles(tables.machine, tables.ops([op]), rows, np.zeros(1, LOAD), cycles)
    return cycles
