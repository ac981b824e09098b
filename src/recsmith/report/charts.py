"""The report's figures, each as an SVG in a data address."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter
from matplotlib.transforms import Bbox

from recsmith.report.findings import Findings
from recsmith.report.result import ModelResult
from recsmith.runtime.terminal import duration, printable

WINNER, SIMPLE, OTHER, INK = "#0b7a5c", "#6b7787", "#2563c9", "#1d2530"
WIDTH, HEIGHT, FONT = 4.6, 3.4, 10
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
    "grid.color": "#edf0f4",
    "xtick.color": SIMPLE,
    "ytick.color": SIMPLE,
    "axes.labelcolor": SIMPLE,
    "legend.frameon": False,
}


class Chart(NamedTuple):
    title: str
    address: str


def charts(found: Findings) -> dict[str, list[Chart]]:
    """By the section of the report."""
    metric, ours = found.objective.upper(), [result for result in found.tested if result.model]
    with matplotlib.style.context(["default", STYLE]):
        return {
            "margins": _margins(found),
            "cost": [
                _scatter(found, f"{metric} against the time to fit", ours, lambda e: e.fit_seconds),
                _scatter(found, f"{metric} against one user's latency", ours, lambda e: e.latency),
            ] if ours else [],
            "learning": [*_epochs(found), *_searches(found)],
        }  # fmt: skip


def _margins(found: Findings) -> list[Chart]:
    if found.baseline is None or len(found.tested) < 2:
        return []
    axes = _axes(max(HEIGHT, 0.7 + 0.22 * len(found.tested)))
    for place, result in enumerate(found.tested):
        margin, colour = found.difference(result, found.baseline), _colour(found, result)
        if margin is not None and margin.low is not None and margin.high is not None:
            axes.hlines(place, margin.low, margin.high, colour, linewidth=2)
        axes.plot(margin.mean if margin else 0, place, "o", color=colour, markersize=5)
    axes.axvline(0, color=INK, linewidth=0.8)
    axes.set_yticks(range(len(found.tested)), [_short(e.name) for e in found.tested], color=INK)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.invert_yaxis()
    return [
        _finished(
            axes,
            f"{found.objective.upper()} less that of {found.baseline.name}",
        )
    ]


def _scatter(
    found: Findings,
    title: str,
    results: Sequence[ModelResult],
    seconds: Callable[[ModelResult], float | None],
) -> Chart:
    axes = _axes(HEIGHT)
    points = [(max(seconds(e) or 0, 1e-6), e.metrics[found.objective], e) for e in results]
    for x, y, result in points:
        axes.plot(x, y, "o", color=_colour(found, result), markersize=6)
    axes.set_xscale("log")
    axes.set_xlim(min(p[0] for p in points) / 3, max(p[0] for p in points) * 5)
    axes.margins(y=0.12)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: duration(value)))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.figure.draw_without_rendering()  # type: ignore[union-attr]
    taken = [Bbox(axes.transData.transform([p[:2], p[:2]])).padded(4) for p in points]
    for x, y, result in points:
        _label(axes, _short(result.name), (x, y), _colour(found, result), taken)
    return _finished(axes, title)


def _label(
    axes: Axes, text: str, point: tuple[float, float], colour: str, taken: list[Bbox]
) -> None:
    """At the nearest place where it covers no point and no other label."""
    for rise in (0, *(sign * step for step in range(9, 120, 9) for sign in (1, -1))):
        for side, align in ((1, "left"), (-1, "right")):
            offset = side * (6 if abs(rise) < 10 else 12), rise
            label = axes.annotate(
                text,
                point,
                offset,
                textcoords="offset points",
                ha=align,
                va="center",
                color=colour,
                size=FONT - 1,
            )
            box = label.get_window_extent()
            if not box.count_overlaps(taken) and all(
                axes.bbox.padded(8).contains(*c) for c in box.corners()
            ):
                taken.append(box)
                if abs(rise) >= 10:
                    line = {"arrowstyle": "-", "color": colour, "linewidth": 0.4, "shrinkA": 0}
                    axes.annotate("", point, offset, textcoords="offset points", arrowprops=line)
                return
            label.remove()


def _epochs(found: Findings) -> list[Chart]:
    curves = {
        e.name: e.best_trial.curve for e in found.results if e.best_trial and e.best_trial.curve
    }
    if not curves:
        return []
    axes = _axes(HEIGHT)
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), label=_short(name), marker="o", markersize=2)
    if found.baseline is not None and found.baseline.validation is not None:
        axes.axhline(
            found.baseline.validation,
            color=SIMPLE,
            linestyle="--",
            linewidth=1,
            label=found.baseline.name,
        )
    return [
        _with_legend(
            axes,
            "Epoch",
            f"Validation {found.objective.upper()} by epoch, in each network's best trial",
        )
    ]


def _searches(found: Findings) -> list[Chart]:
    searched = [result for result in found.results if len(result.trials) > 1 and result.validation][
        :6
    ]
    if not searched:
        return []
    axes = _axes(HEIGHT)
    for result in searched:
        best = [
            max(t.quality or 0 for t in result.trials[:n]) or None
            for n in range(1, len(result.trials) + 1)
        ]
        axes.step(
            range(1, len(best) + 1), np.array(best, float), where="post", label=_short(result.name)
        )
    return [
        _with_legend(axes, "Trial", f"Best validation {found.objective.upper()} so far, by trial")
    ]


def _axes(height: float) -> Axes:
    return Figure((WIDTH, height), layout="constrained").add_subplot()


def _with_legend(axes: Axes, across: str, title: str) -> Chart:
    axes.set_xlabel(across)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.legend(fontsize=FONT - 1, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return _finished(axes, title)


def _finished(axes: Axes, title: str) -> Chart:
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return Chart(title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def _colour(found: Findings, result: ModelResult) -> str:
    if result.name == found.winner:
        return WINNER
    return SIMPLE if result.model and result.model.simple else OTHER


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 20 else name[:19] + "…"
