"""How many threads work is shared among."""

import os

_MOST = 8  # past that, Python's lock is what they wait for


def cores() -> int:
    """That this process may use."""
    return min(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1, _MOST)
