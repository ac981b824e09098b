"""The report's figures, each as an SVG in a data address."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from recsmith.report.findings import Findings
from recsmith.report.result import ModelResult
from recsmith.runtime.terminal import duration, printable

WINNER, SIMPLE, OTHER, INK = "#0b7a5c", "#6b7787", "#2563c9", "#1d2530"
WIDTH, HEIGHT, FONT = 4.2, 3.4, 10
MAX_LINES = 8
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "recsmith",
    "font.size": FONT,
    "text.parse_math": False,  # a name may hold a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#b9c1cc",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e3e7ed",
    "xtick.color": SIMPLE,
    "ytick.color": SIMPLE,
    "axes.labelcolor": SIMPLE,
    "legend.frameon": False,
    "savefig.transparent": True,
}


class Chart(NamedTuple):
    title: str
    address: str
    note: str = ""


def charts(found: Findings) -> dict[str, list[Chart]]:
    """By the section of the report."""
    ours = [result for result in found.tested if result.model]
    with matplotlib.style.context(["default", STYLE]):
        return {
            "margins": _margins(found),
            "cost": [
                _costs(found, "Time to fit", ours, lambda e: e.fit_seconds),
                _costs(found, "Time to rank for one user", ours, lambda e: e.latency),
            ] if ours else [],
            "learning": [*_epochs(found), *_searches(found)],
        }  # fmt: skip


def _margins(found: Findings) -> list[Chart]:
    if found.baseline is None or len(found.tested) < 2:
        return []
    axes = _rows(found.tested)
    for place, result in enumerate(found.tested):
        margin, colour = found.difference(result, found.baseline), _colour(found, result)
        if margin is not None and margin.low is not None and margin.high is not None:
            axes.hlines(place, margin.low, margin.high, colour, linewidth=2)
        axes.plot(margin.mean if margin else 0, place, "o", color=colour, markersize=5)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.xaxis.set_major_locator(MaxNLocator(4))
    title = f"{found.objective.upper()} less that of {found.baseline.name}"
    return [_finished(axes, title, "Lines are 95% intervals.")]


def _costs(
    found: Findings,
    title: str,
    results: Sequence[ModelResult],
    seconds: Callable[[ModelResult], float | None],
) -> Chart:
    """A row for each model, since labels cannot be told apart among the dots of a scatter plot."""
    axes, times = _rows(results), [max(seconds(each) or 0, 1e-6) for each in results]
    axes.scatter(times, range(len(times)), 25, [_colour(found, each) for each in results])
    axes.set_xscale("log")
    axes.set_xlim(min(times) / 4, max(times) * 4)
    axes.xaxis.set_major_locator(LogLocator(numticks=5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: duration(value)))
    axes.xaxis.set_minor_locator(NullLocator())
    return _finished(axes, title)


def _rows(results: Sequence[ModelResult]) -> Axes:
    axes = _axes(0.6 + 0.24 * len(results))
    axes.set_yticks(range(len(results)), [_short(each.name) for each in results], color=INK)
    axes.set_ylim(len(results) - 0.5, -0.5)
    return axes


def _epochs(found: Findings) -> list[Chart]:
    trained = [(e, e.best_trial) for e in found.results if e.best_trial and e.best_trial.curve]
    if not trained:
        return []
    axes, note = _axes(HEIGHT), "Lines are before the settings that are tuned after training, "
    note += "such as the trend. A star is with them, as in the table"
    for result, trial in trained[:MAX_LINES]:
        curve = trial.curve
        (line,) = axes.plot(list(curve), list(curve.values()), ".-", label=_short(result.name))
        epoch = max(curve, key=curve.__getitem__)
        axes.plot(epoch, result.validation or 0, "*", color=line.get_color(), markersize=11)
    if (baseline := found.baseline) is not None and baseline.validation is not None:
        label, note = _short(baseline.name), f"{note}, and so is the dashed line"
        axes.axhline(baseline.validation, color=SIMPLE, linestyle="--", linewidth=1, label=label)
    title = f"Validation {found.objective.upper()} by epoch, in each one's best trial"
    return [_with_legend(axes, "Epoch", title, f"{note}. {_not_shown([e for e, _ in trained])}")]


def _searches(found: Findings) -> list[Chart]:
    searched = [each for each in found.results if len(each.trials) > 1 and each.validation]
    if not searched:
        return []
    axes = _axes(HEIGHT)
    for result in searched[:MAX_LINES]:
        best = np.fmax.accumulate(np.array([trial.quality for trial in result.trials], float))
        axes.step(range(1, len(best) + 1), best, where="post", label=_short(result.name))
    title = f"Best validation {found.objective.upper()} so far, by trial"
    note = f"Of the models that had two or more trials. {_not_shown(searched)}"
    return [_with_legend(axes, "Trial", title, note)]


def _not_shown(results: Sequence[ModelResult]) -> str:
    names = [each.name for each in results[MAX_LINES:]]
    return f"Further behind, and not shown: {', '.join(names)}." if names else ""


def _axes(height: float) -> Axes:
    return Figure((WIDTH, height), layout="constrained").add_subplot()


def _with_legend(axes: Axes, across: str, title: str, note: str) -> Chart:
    axes.set_xlabel(across)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend(fontsize=FONT - 1, ncols=2, loc="lower center", bbox_to_anchor=(0.5, 1))
    return _finished(axes, title, note)


def _finished(axes: Axes, title: str, note: str = "") -> Chart:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Chart(title, address, note)


def _colour(found: Findings, result: ModelResult) -> str:
    if result.name == found.winner and not found.doubts:
        return WINNER
    return SIMPLE if result.is_simple else OTHER


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 20 else name[:19] + "…"
