"""An accelerator and its memories, as frozen records."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

BANK_BYTES = 1024
IFM_MICRO_DEPTH = 8

PortName = Literal["axi0", "axi1"]


class Shape(NamedTuple):
    height: int
    width: int
    depth: int

    @property
    def size(self) -> int:
        return self.height * self.width * self.depth


@dataclass(frozen=True)
class Granules:
    """The number of banks that each kind of SHRAM buffer is rounded up to."""

    input: int
    input32: int
    accumulator32: int
    accumulator40: int


@dataclass(frozen=True)
class Features:
    """Hardware that a design may leave out. The simulator refuses it and the compiler avoids it."""

    int16: bool = True
    tables: bool = True
    upscaling: bool = True


@dataclass(frozen=True)
class Npu:
    instruction_set: Literal["ethos-u55", "ethos-u65"]
    cores: int
    micro_block: Shape
    shram: int  # bytes in each core
    granules: Granules
    clock: int  # Hz
    kernels_in_flight: int
    dmas_in_flight: int
    features: Features = Features()

    @property
    def banks(self) -> int:
        return self.shram // BANK_BYTES

    @property
    def macs(self) -> int:
        """8-bit multiply-accumulates in a cycle, over all cores."""
        return self.cores * self.micro_block.size * IFM_MICRO_DEPTH


@dataclass(frozen=True)
class Port:
    """The memory behind an AXI port."""

    size: int | None
    bytes_per_cycle: float | None
    read_latency: int
    write_latency: int
    max_reads: int | None
    max_writes: int | None
    beat_bytes: int


@dataclass(frozen=True)
class Placement:
    constants: PortName
    arena: PortName
    cache: PortName

    @property
    def has_cache(self) -> bool:
        return self.cache != self.arena


@dataclass(frozen=True)
class Config:
    name: str
    npu: Npu | None  # None is a bare Cortex-M
    axi0: Port
    axi1: Port
    placement: Placement

    def port(self, name: PortName) -> Port:
        return self.axi0 if name == "axi0" else self.axi1
