"""A sanitiser for command streams: what would go wrong on hardware, although running in order hides it."""

from simulator.checks.findings import Finding, Kind, Severity
from simulator.checks.memory import Written
from simulator.checks.sanitiser import check

__all__ = ["Finding", "Kind", "Severity", "Written", "check"]
