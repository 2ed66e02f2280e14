"""The progress bar of a run."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

from rich import get_console
from rich.progress import Progress


@contextmanager
def progress_bar(show: bool, description: str) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the share done. The bar disappears at the end."""
    if not show:
        yield lambda share: None
    elif get_console().is_jupyter:
        yield from _notebook_bar(description)
    else:
        with Progress(transient=True, refresh_per_second=4) as bar:
            task = bar.add_task(description, total=1.0)
            yield lambda share: bar.update(task, completed=share)


def _notebook_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A plain HTML bar: in Jupyter, rich's needs ipywidgets and only warns without it."""
    from IPython.display import display

    handle, shown = display({"text/plain": description}, raw=True, display_id=True), -1

    def update(share: float) -> None:
        nonlocal shown
        percent = round(100 * share)
        if percent != shown:  # Jupyter limits the rate of messages
            shown = percent
            bar = f'<progress value="{percent}" max="100"></progress>'
            handle.update({"text/html": f"{escape(description)} {bar} {percent}%"}, raw=True)

    update(0)
    try:
        yield update
    finally:
        handle.update({"text/html": "", "text/plain": ""}, raw=True)
