"""Comparing a compiled network, on the simulator, with its source in the numpy reference."""

from macloom.verification.comparison import verify
from macloom.verification.results import Verification

__all__ = ["Verification", "verify"]
