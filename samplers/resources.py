"""The processors and memory that this process may use, within any container's limits."""

import joblib
import numba

_ALWAYS_FITS = 1e8  # bytes; importing PyMC takes more


def count_threads(requested: int | None) -> int:
    """Threads to run. Those beyond the processors would spin, waiting for each other."""
    return min(requested or numba.config.NUMBA_NUM_THREADS, joblib.cpu_count())


def check_bytes(needed: float, job: str, advice: str) -> None:
    """Refuse a `job` that memory cannot hold."""
    if needed < _ALWAYS_FITS:
        return
    from distributed.system import memory_limit  # slow to import, so small jobs go without

    if needed > (available := memory_limit()):
        raise ValueError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and this process may use "
            f"{available / 1e9:,.1f} GB. {advice}"
        )
