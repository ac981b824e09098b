"""Comet and MLflow. They are given settings and metrics, and nothing of the code, host or data."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from recsmith.errors import SettingError, first_line, suggest
from recsmith.runtime.extras import require_extra
from recsmith.runtime.options import log

PROJECT = "recsmith"
REPORT = "report.html"
# A tracker that hangs on every trial would use up the budget.
MAX_FAILURES = 2


@dataclass(frozen=True)
class Record:
    """One run in a tracker. `curves` has values by epoch."""

    name: str
    settings: Mapping[str, object]
    metrics: Mapping[str, float]
    curves: Mapping[str, Mapping[int, float]] = field(default_factory=dict)
    report: str | None = None
    error: str = ""


def to_mlflow(record: Record) -> None:
    """To MLFLOW_TRACKING_URI, or else to mlflow.db in the current folder."""
    os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    from mlflow import MlflowClient, is_tracking_uri_set
    from mlflow.entities import Metric, Param

    # Unlike mlflow.start_run, the client adds no user name, path or commit.
    client = MlflowClient(
        None if is_tracking_uri_set() else f"sqlite:///{Path('mlflow.db').absolute()}"
    )
    project = os.environ.get("MLFLOW_EXPERIMENT_NAME", PROJECT)
    known = client.get_experiment_by_name(project)
    experiment = known.experiment_id if known else client.create_experiment(project)
    tags = {"error": record.error} if record.error else {}
    run = client.create_run(experiment, run_name=record.name, tags=tags).info.run_id
    series = {**record.curves, **{name: {0: value} for name, value in record.metrics.items()}}
    stamp = int(1000 * time.time())
    metrics = [
        Metric(name.replace("@", "_at_"), value, stamp, step)  # MLflow refuses @
        for name, values in series.items()
        for step, value in values.items()
    ]
    client.log_batch(
        run, metrics, [Param(name, str(value)) for name, value in record.settings.items()]
    )
    if record.report is not None:
        client.log_text(run, record.report, REPORT)
    client.set_terminated(run, "FAILED" if record.error else "FINISHED")


def to_comet(record: Record, online: bool) -> None:
    """To an archive in COMET_OFFLINE_DIRECTORY (.cometml-runs), or `online`."""
    os.environ.setdefault("COMET_ERROR_TRACKING_ENABLE", "false")
    os.environ.setdefault("COMET_DISABLE_AUTO_LOGGING", "1")  # it would patch other libraries
    import comet_ml

    logging.getLogger("comet_ml").setLevel(logging.ERROR)  # it has six lines to say of each run

    unasked = (
        "log_code log_graph parse_args log_git_metadata log_git_patch log_env_details log_env_gpu "
        "log_env_host log_env_cpu log_env_network log_env_disk auto_param_logging "
        "auto_metric_logging auto_output_logging auto_log_co2"
    )
    config = comet_ml.ExperimentConfig(
        name=record.name, display_summary_level=0, **dict.fromkeys(unasked.split(), False)
    )
    project = os.environ.get("COMET_PROJECT_NAME", PROJECT)
    experiment = comet_ml.start(
        project_name=project, mode="create", online=online, experiment_config=config
    )
    try:
        experiment.log_parameters(
            {
                name: str(value) if isinstance(value, tuple) else value
                for name, value in record.settings.items()
            }
        )
        for name, values in record.curves.items():
            for epoch, value in values.items():
                experiment.log_metric(name, value, step=epoch, epoch=epoch)
        experiment.log_metrics(dict(record.metrics))
        if record.error:
            experiment.log_other("error", record.error)
        if record.report is not None:
            experiment.log_asset_data(record.report, name=REPORT)
    finally:
        experiment.end()


TRACKERS: dict[str, Callable[[Record], None]] = {
    "mlflow": to_mlflow,
    "comet": partial(to_comet, online=False),
    "comet-online": partial(to_comet, online=True),
}


class Trackers:
    """One that fails is reported and soon left out; the run goes on."""

    def __init__(self, names: Iterable[str]) -> None:
        self.active = {str(name).strip().lower(): 0 for name in names}  # with its failures
        for name in self.active:
            if name not in TRACKERS:
                raise SettingError(f"There is no tracker {name!r}; {suggest(name, TRACKERS)}")
            require_extra(name.removesuffix("-online"), f"Tracking with {name}")

    def record(self, record: Record) -> None:
        for name in list(self.active):
            try:
                TRACKERS[name](record)
            except Exception as error:
                log.warning("%s did not record %s (%s).", name, record.name, first_line(error))
                self.active[name] += 1
                if self.active[name] >= MAX_FAILURES:
                    log.warning("Going on without %s.", name)
                    del self.active[name]


def track(
    tracker: str,
    name: str,
    settings: Mapping[str, object],
    metrics: Mapping[str, float] | None = None,
    curves: Mapping[str, Mapping[int, float]] | None = None,
) -> None:
    """Record a run of your own, as `tune` records a trial.

    Args:
        tracker: "comet" or "mlflow".
        name: The name of the run.
        settings: Its settings.
        metrics: Its results.
        curves: For each name, values by epoch.

    Raises:
        SettingError: The tracker is unknown.
        MissingExtraError: It is not installed.

    Example:
        >>> rs.track("mlflow", "my run", {"l2": 5}, {"ndcg@10": 0.31})
    """
    Trackers([tracker]).record(Record(name, settings, metrics or {}, curves or {}))
