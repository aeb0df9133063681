"""`macloom fuzz`: draw cases, try each, and shrink and save the first that fails."""
