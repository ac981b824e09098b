"""Showing a comparison as it goes: a live table in a terminal or notebook, and lines elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from recsmith.runtime.options import log
from recsmith.runtime.terminal import console, is_watched
from recsmith.tuning.search import Search


@contextmanager
def watching(searches: Sequence[Search], k: int, show: bool) -> Iterator[Callable[[Search], None]]:
    """Yields the function to call after each trial."""
    if not (show and is_watched()):
        yield partial(_log_trial, k=k) if show else lambda search: None
        return
    with Live(_table(searches), console=console(), transient=True, redirect_stdout=False) as live:
        yield lambda search: live.update(_table(searches), refresh=True)


def _log_trial(search: Search, k: int) -> None:
    trial = search.trials[-1]
    start = f"{search.name}, trial {len(search.trials)}"
    if trial.quality is None:
        log.info("%s: %s", start, trial.error)
    elif trial is search.best:
        log.info("%s: validation ndcg@%d %.4f in %.1f s", start, k, trial.quality, trial.seconds)


def _table(searches: Sequence[Search]) -> Table:
    numbers = (Column(name, justify="right") for name in ("trials", "seconds", "validation"))
    table = Table("model", *numbers, Column("best settings", no_wrap=True, max_width=60), box=None)
    lead = max(search.quality for search in searches)
    for search in searches:
        best = search.best
        table.add_row(
            Text(search.name),
            str(len(search.trials)),
            f"{search.seconds:.1f}",
            f"{search.quality:.4f}" if best else "",
            Text(best.model.describe_settings() if best else ""),
            style="bold" if best and search.quality == lead else "",
        )
    return table
