"""Telling trackers of every trial and of the outcome."""

from collections.abc import Iterable, Mapping

from recsmith.experiment.verdict import Verdict
from recsmith.integrations.trackers import Record, Trackers
from recsmith.models.base import Model
from recsmith.models.settings import listed
from recsmith.tuning.search import Search


class Tracking:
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
