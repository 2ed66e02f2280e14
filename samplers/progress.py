"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import Progress


@contextmanager
def progress_bar(show: bool, description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. The bar disappears at the end."""
    if not show:
        yield lambda share: None
        return
    with Progress(transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda share: bar.update(task, completed=share)
