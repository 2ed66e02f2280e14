"""Compiled code in threads: sharing a sweep among them, and hearing Ctrl-C meanwhile."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from typing import Any

import joblib
import numba

from parsimix.samplers import engine
from parsimix.samplers.iteration import Sampler
from parsimix.samplers.partition import Partition

SHARED_WORK = 5e5  # below this, handing half a sweep to a thread takes longer than doing it
DEAF_WORK = 1e8  # the longest that the main thread goes without hearing an interrupt
_LISTEN_SECONDS = 0.05  # on Windows, only the end of a wait lets an interrupt through
_NAP_SECONDS = 1e-4  # short beside a sweep that is worth sharing


def count_threads(requested: int | None) -> int:
    """Threads to run, within a container's limits. More would spin, waiting for each other."""
    return min(requested or numba.config.NUMBA_NUM_THREADS, joblib.cpu_count())


def with_helpers(
    draw: Callable[[], Any], sampler: Sampler, stream: engine.Stream, pool: Executor, count: int
) -> None:
    """Call `draw`, while up to `count` threads of `pool` take blocks of its sweeps."""
    sweep, finished = sampler.blocked_sweep, threading.Event()

    def help_out() -> None:
        while not finished.is_set():
            engine.run(sampler, stream, engine.HELP, 0)
            while not (sweep.has_blocks_left() or finished.wait(_NAP_SECONDS)):
                pass

    sweep.wants_help = True
    helpers = [pool.submit(help_out) for _ in range(min(count, len(sweep.odds) - 1))]
    try:
        draw()
    finally:
        finished.set()
        sweep.wants_help = False
        for helper in helpers:
            if not helper.cancel():
                helper.result()


def interruptibly(draw: Callable[[], Any], partition: Partition) -> None:
    """Call `draw`. Compiled code hears no interrupt, so the main thread hands it to another."""
    if threading.current_thread() is not threading.main_thread():
        draw()
        return
    with ThreadPoolExecutor(1) as other:
        wait_for([other.submit(draw)], [partition])


def wait_for(futures: Sequence[Future[Any]], partitions: Sequence[Partition]) -> None:
    """Wait for work on `partitions`. An interrupt or an error halts them, and leaves them void."""
    try:
        for future in futures:
            while not wait([future], _LISTEN_SECONDS).done:
                pass
            future.result()
    except BaseException:
        for partition in partitions:
            partition.halted = True
        raise
