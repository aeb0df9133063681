"""Runs the command-stream checks on each section of a program."""

from collections.abc import Sequence
from dataclasses import dataclass

from codegen.formats import bare
from codegen.graph import Tensor
from codegen.program import Location, Program, section_of
from simulator.checks import check
from simulator.config import Npu
from simulator.errors import CheckFailed
from simulator.isa import payload
from simulator.isa.decoder import decode
from simulator.isa.ops import CONSTANTS_REGION, Span

_SHOWN = 10


@dataclass(frozen=True)
class Finding:
    """Something that would go wrong on hardware or, for a warning, whose effect there is not published."""

    severity: str  # "error" or "warning"
    kind: str
    section: int
    commands: tuple[int, ...]  # word indices, as `macloom inspect --commands` numbers them
    message: str

    def __str__(self) -> str:
        return f"{self.severity} [{self.kind}] in section {self.section}: {self.message}"


def findings(program: Program, npu: Npu | None) -> list[Finding]:
    sizes = program.region_sizes()
    found = []
    for number, node in enumerate(program.npu_nodes):
        assert npu is not None
        section = section_of(node)
        ops = decode(payload.parse(section.payload).words, npu)
        regions = sizes | {CONSTANTS_REGION: len(section.constants)}
        # The outputs of a bare stream are whole regions, which it need not fill.
        outputs = [] if bare.is_bare(program) else _spans(node.outputs, section.outputs)
        found += [
            Finding(str(finding.severity), str(finding.kind), number, finding.commands, finding.message)
            for finding in check(ops, npu, regions, _spans(node.operands, section.inputs), outputs)
        ]
    return found


def errors_in(found: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in found if finding.severity == "error"]


def require_none(found: Sequence[Finding]) -> None:
    if errors := errors_in(found):
        more = [f"and {len(errors) - _SHOWN} more"] if len(errors) > _SHOWN else []
        lines = [f"the command stream has {len(errors)} hazard(s):", *map(str, errors[:_SHOWN]), *more]
        raise CheckFailed("\n  ".join(lines))


def _spans(tensors: Sequence[Tensor], places: Sequence[Location]) -> list[Span]:
    return [
        Span(*place, tensor.nbytes) for tensor, place in zip(tensors, places, strict=True) if tensor.nbytes
    ]
