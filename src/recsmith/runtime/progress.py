"""A progress bar on stderr, shown only where someone is watching."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


@cache
def console() -> Console:
    return Console(stderr=True)


def is_watched() -> bool:
    return console().is_terminal or console().is_jupyter


@contextmanager
def progress_bar(title: str, total: float | None, show: bool) -> Iterator[Callable[[str], None]]:
    """Yields a function that advances the bar by one step and sets the text beside it."""
    if not (show and is_watched()):
        yield lambda status: None
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.fields[status]}", markup=False),
    )
    with Progress(*columns, console=console(), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total, status="")
        yield lambda status: bar.update(task, advance=1, status=status)
