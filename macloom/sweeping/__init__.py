"""Many networks on many NPUs: the points, the work for each, where it runs, and the saved results."""
