"""Where a compiled network's cycles and memory go. Needs no tensor values."""

from macloom.profiling.profile import Profile

__all__ = ["Profile"]
