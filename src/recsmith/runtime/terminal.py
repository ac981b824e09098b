"""Progress bars and aligned text for a terminal."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from rich.cells import cell_len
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


NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]\d+| \w+)?|")


def printable(text: str) -> str:
    """With control characters spelled out, so that a title cannot drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """A header and its rows as columns, with numbers to the right. Nothing is wrapped or cut."""
    columns = []
    for cells in zip(*rows, strict=True):
        texts = {cell: printable(cell) for cell in dict.fromkeys(cells)}  # most of them repeat
        widths = {cell: cell_len(text) for cell, text in texts.items()}
        width, right = max(widths.values()), all(map(NUMBER.fullmatch, set(cells[1:])))
        for cell, text in texts.items():
            gap = " " * (width - widths[cell])
            texts[cell] = gap + text if right else text + gap
        columns.append(map(texts.__getitem__, cells))
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds < 0.1:
        return f"{1000 * seconds:.2g} ms" if seconds < 0.0995 else "0.1 s"
    return f"{seconds:.1f} s" if seconds < 100 else f"{seconds:,.0f} s"
