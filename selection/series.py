"""Running a series of fits: through an executor, and without losing them to Ctrl-C."""

import warnings
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any


def run_all(
    executor: Any,
    function: Callable[..., Any],
    calls: Sequence[tuple[Any, ...]],
    progress: Callable[[float], None] = lambda share: None,
) -> Iterator[Any]:
    """Yield `function` of each tuple of arguments, called through `executor` if there is one."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            "executor must be a concurrent.futures executor, such as a Dask client's "
            f"get_executor(), not {executor!r}."
        )
    futures = [executor.submit(function, *call) for call in calls] if executor else []
    try:
        for position, call in enumerate(calls):
            yield futures[position].result() if futures else function(*call)
            progress((position + 1) / len(calls))
    finally:
        for future in futures:
            future.cancel()


@contextmanager
def keeping_finished(finished: Sized, total: int, stacklevel: int = 4) -> Iterator[None]:
    """Let Ctrl-C end a series of `total` fits without losing those in `finished`, if any."""
    try:
        yield
    except KeyboardInterrupt:
        if not len(finished):
            raise
        message = f"Interrupted: the table has {len(finished)} of the {total} fits."
        warnings.warn(message, UserWarning, stacklevel=stacklevel)
