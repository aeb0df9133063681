"""One walk over a stream that applies every check."""

from collections.abc import Iterable, Mapping, Sequence

from simulator import limits
from simulator.checks.accesses import Access, Accesses, accesses_of
from simulator.checks.findings import SHRAM, Finding, Kind, Severity
from simulator.checks.footprint import of_span
from simulator.checks.memory import Written, check_contents, check_self_overlap, outside
from simulator.checks.queues import Queues
from simulator.checks.registers import check_registers
from simulator.checks.tables import Tables
from simulator.config.description import Npu
from simulator.isa.ops import DmaWait, KernelWait, NpuOp, Span


def check(
    ops: Sequence[NpuOp],
    npu: Npu,
    region_sizes: Mapping[int, int],
    initialised: Written | Iterable[Span],
    outputs: Iterable[Span] = (),
) -> list[Finding]:
    """The findings of one stream, in its order.

    The constants count as written, and so does `initialised`; a `Written` also receives the stream's writes.
    `outputs` are the bytes that the host will read afterwards.
    """
    written = initialised if isinstance(initialised, Written) else Written(initialised)
    sizes = {**region_sizes, SHRAM: npu.shram}
    queues, tables = Queues(npu), Tables(npu)
    findings: list[Finding] = []
    work, most_work = 0, limits.CHECKED_BYTES.value
    for op in ops:
        if isinstance(op, DmaWait | KernelWait):
            queues.wait(op)
            continue
        findings += check_registers(op, npu)
        new = _within_regions(accesses_of(op, npu), sizes, findings)
        work += sum(access.footprint.work for access in new.reads + new.writes)
        if work > most_work:
            limits.CHECKED_BYTES.check(work, "checking the command stream")
        findings += queues.issue(new)
        findings += tables.issue(new)
        findings += check_self_overlap(new)
        findings += check_contents(new, written)
    for span in outputs:
        if missing := written.missing(of_span(span)):
            problem = f"the stream ends without having written {missing}, which belong to an output"
            fix = "Correct the last operations' OFM addresses, or the output's place in the arena"
            findings.append(Finding(Severity.ERROR, Kind.NEVER_WRITTEN, (), problem, fix, missing))
    return findings


def _within_regions(all_of: Accesses, sizes: Mapping[int, int], findings: list[Finding]) -> Accesses:
    """Report the accesses that leave their region, and keep the others for the checks that follow."""

    def is_inside(access: Access) -> bool:
        if finding := outside(all_of.op, access, sizes):
            findings.append(finding)
        return finding is None

    return Accesses(all_of.op, list(filter(is_inside, all_of.reads)), list(filter(is_inside, all_of.writes)))
