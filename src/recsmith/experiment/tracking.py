"""Reporting trials as they finish: to the terminal, and to trackers such as MLflow."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from rich.console import Group
from rich.live import Live
from rich.table import Column, Table
from rich.text import Text

from recsmith.experiment.verdict import Verdict
from recsmith.integrations.trackers import Record, Trackers
from recsmith.models.base import Model
from recsmith.models.settings import listed
from recsmith.runtime.clock import now
from recsmith.runtime.options import log
from recsmith.runtime.terminal import console, is_watched
from recsmith.tuning.scheduler import Callback
from recsmith.tuning.search import Search


class Tracking:
    """Sends each trial, and the outcome of the run, to the named trackers."""

    def __init__(self, names: str | Iterable[str], objective: str) -> None:
        self.trackers, self.objective = Trackers(listed(names)), objective

    def trial(self, search: Search) -> None:
        trial, quality = search.trials[-1], f"validation_{self.objective}"

        def measured(value: float) -> float:
            return 1 / value if self.objective == "rmse" else value

        metrics = {"seconds": trial.seconds}
        if trial.quality is not None:
            metrics[quality] = measured(trial.quality)
        curves = {
            f"epoch_{quality}": {e: measured(v) for e, v in trial.curve.items()},
            "loss": trial.losses,
        }
        name = f"{search.name} trial {len(search.trials)}"
        self.trackers.record(
            Record(name, _settings(trial.model), metrics, curves, error=trial.error)
        )

    def best(self, model: Model, metrics: Mapping[str, float]) -> None:
        named = {f"validation_{name}": value for name, value in metrics.items()}
        self.trackers.record(Record(f"{model.name} best", _settings(model), named))

    def verdict(self, verdict: Verdict) -> None:
        """The report goes without its sample users, whose histories are the user's data."""
        if not self.trackers.active:
            return
        for result in verdict.tested:
            metrics = {f"test_{name}": value for name, value in result.metrics.items()}
            settings = _settings(result.model) if result.model else {"model": result.name}
            report = verdict.html(samples=False) if result is verdict.tested[0] else None
            self.trackers.record(Record(f"{result.name} test", settings, metrics, report=report))


def _settings(model: Model) -> dict[str, object]:
    return {"model": model.name, **model.settings}


def time_left(deadline: float, prefix: str = "") -> str:
    """Empty where there is no deadline."""
    if deadline == math.inf:
        return ""
    minutes, seconds = divmod(math.ceil(max(deadline - now(), 0)), 60)
    return f"{prefix}{minutes}:{seconds:02} left"


@contextmanager
def showing_progress(
    searches: Sequence[Search], objective: str, deadline: float, show: bool
) -> Iterator[Callback]:
    """Yield a callback that updates a live table in a terminal or notebook, and logs elsewhere."""
    if not (show and is_watched()):
        yield partial(_log_trial, objective, deadline) if show else lambda search: None
        return
    table = _table(searches)

    def update(search: Search) -> None:
        nonlocal table
        table = _table(searches)

    with Live(
        console=console(),
        transient=True,
        redirect_stdout=False,
        get_renderable=lambda: Group(table, Text(time_left(deadline))),  # ticks between trials too
    ):
        yield update


def _log_trial(objective: str, deadline: float, search: Search) -> None:
    trial, left = search.trials[-1], time_left(deadline, "; ")
    start = f"{search.name}, trial {len(search.trials)}"
    if trial.quality is None:
        log.info("%s: %s", start, trial.error)
    elif trial is search.best:
        figures = trial.quality, trial.seconds
        log.info("%s: validation %s %.4f in %.1f s%s", start, objective, *figures, left)


def _table(searches: Sequence[Search]) -> Table:
    numbers = (Column(name, justify="right") for name in ("trials", "seconds", "validation"))
    room = max(console().width - 50, 10)  # what the other columns leave
    table = Table(
        "model", *numbers, Column("best settings", no_wrap=True, max_width=room), box=None
    )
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
