"""Exact updates of the partition. Each sees a cluster only through its `Component`."""
