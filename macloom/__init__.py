"""Compile quantised networks for an Ethos-U-like NPU, simulate them, and check the result."""
