"""The numbers of a comparison, and what they say."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any

import pandas as pd

from recsmith.data.fingerprint import fingerprint
from recsmith.data.split import Split
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.statistics import Difference
from recsmith.models.baselines import Popular
from recsmith.report.result import ModelResult
from recsmith.runtime.terminal import duration

LIBRARIES = ("recsmith", "numpy", "scipy", "numba", "pandas", "pyarrow", "optuna", "torch")


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`results` are in the order of validation, so the first is the winner."""

    results: list[ModelResult]
    evaluator: Evaluator
    ks: tuple[int, ...]
    seed: int
    seconds: float

    def __getitem__(self, name: str) -> ModelResult:
        return {result.name: result for result in self.results}[name]

    @property
    def split(self) -> Split:
        return self.evaluator.split

    @property
    def repeats(self) -> bool:
        return self.evaluator.repeats

    @property
    def winner(self) -> str:
        return self.results[0].name

    @cached_property
    def shipped(self) -> ModelResult | None:
        """The winner, or if that cannot be saved, the best model that can."""
        return next((each for each in self.tested if each.savable), None)

    @property
    def headline(self) -> str:
        if self.shipped is self.results[0]:
            return f"Ship {self.winner}"
        return f"{self.winner} wins" + (
            f", and {self.shipped.name} is shipped" if self.shipped else ""
        )

    @property
    def objective(self) -> str:
        return f"ndcg@{self.ks[-1]}"

    @cached_property
    def tested(self) -> list[ModelResult]:
        return [result for result in self.results if result.tests]

    @cached_property
    def baseline(self) -> ModelResult | None:
        """The simple model that did best on validation."""
        return next(
            (result for result in self.tested if result.model and result.model.simple), None
        )

    def difference(self, result: ModelResult, other: ModelResult | None) -> Difference | None:
        """In test NDCG, with an interval that allows for all being compared with `other`."""
        if other is None or result is other or not result.tests:
            return None
        return result.lead_over(other, self.objective, len(self.tested) - 1)

    def outcome(self, result: ModelResult) -> str:
        """Against the baseline. A model that was cut short is not declared worse."""
        if (margin := self.difference(result, self.baseline)) is None:
            return ""
        return (
            "behind so far"
            if (margin.outcome, result.status) == ("worse", "cut short")
            else margin.outcome
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: its test metrics, its cost and how it was tuned."""
        rows = [result.to_dict() for result in self.results]
        flat = [{"name": row.pop("name"), **row.pop("metrics"), **row} for row in rows]
        nested = ["model", "cold_metrics", "importances", "features", "source", "search"]
        return pd.DataFrame(flat).drop(columns=nested).set_index("name")

    def sentences(self) -> list[str]:
        """What to ship, by what margin, at what cost, and whether something cheaper would do.

        Returns:
            The verdict, a sentence at a time.

        Example:
            >>> print(*verdict.sentences(), sep="\n")
        """
        winner, shipped, metric = self.results[0], self.shipped, self.objective
        said = sentences(self.tested, winner, self.baseline, metric)
        if shipped is not winner:
            instead = "no model that can was tested"
            if shipped is not None:
                figure = f"{metric.upper()} {shipped.metrics[metric]:.4f}"
                instead = f"the best model that can is shipped: {_title(shipped)}, with {figure}"
            problem = "cannot be saved" if winner.tests else "cannot be shipped"
            said.append(f"{winner.name} {problem}, and {instead}.")
        return said

    def remarks(self) -> list[str]:
        """Why models are marked, with those of the same reason together."""
        names: dict[tuple[str, str], list[str]] = {}
        for result in self.results:
            if result.reason:
                names.setdefault((result.status, result.reason), []).append(result.name)
        return [
            f"{status.capitalize()}: {', '.join(them)}. {why}"
            for (status, why), them in names.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        def row(result: ModelResult) -> dict[str, Any]:
            margin = self.difference(result, self.baseline)
            return {
                **result.to_dict(),
                "margin": margin and {**asdict(margin), "outcome": self.outcome(result)},
            }

        split = self.split
        logs = {"log": split.train, "test": split.test, "candidates": split.candidates}
        read = {
            name: {key: getattr(log.report, key) for key in ("source", "options", "min_rating")}
            for name, log in logs.items()
            if log is not None and (name == "log" or split.whole is None)
        }
        return {
            "recsmith": version("recsmith"),
            "winner": self.winner,
            "shipped": self.shipped and self.shipped.name,
            "verdict": self.sentences(),
            "objective": self.objective,
            "baseline": self.baseline and self.baseline.name,
            "data": {**self.fingerprints, "read": read},
            "split": {
                "test": split.protocol,
                "reason": split.reason,
                "validation": split.validation.protocol,
                "recipe": split.recipe,
            },
            "test_users": self.tested[0].tests[0].users,
            "test_cases": self.tested[0].tests[0].cases,
            "k": self.ks,
            "repeats": self.repeats,
            "seed": self.seed,
            "seconds": self.seconds,
            "versions": versions(),
            "models": [row(result) for result in self.results],
        }

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        return {"train": fingerprint(self.split.train), "test": fingerprint(self.split.test)}

    def rows(self) -> list[list[str]]:
        """The table as text, with its header."""
        k, against = self.ks[-1], self.baseline
        shown = [f"ndcg@{k}", f"recall@{k}", f"coverage@{k}"]
        margin_title = f"against {against.name}" if against else ""
        rows = [
            [
                "model",
                "validation",
                *shown,
                margin_title,
                "trials",
                "tuning",
                "fit",
                "latency",
                "settings",
            ]
        ]
        for result in self.results:
            margin = self.difference(result, against)
            if result.validation is not None or result.tests:
                quality = [result.validation, *map(result.metrics.get, shown)]
                rows.append([
                    result.name + ("*" if result.status == "cut short" else ""),
                    *("" if value is None else f"{value:.4f}" for value in quality),
                    f"{margin.mean:+.4f} {self.outcome(result)}" if margin else "",
                    str(len(result.trials) or ""),
                    *map(duration, (result.seconds or None, result.fit_seconds, result.latency)),
                    result.model.describe_settings() if result.model else "",
                ])  # fmt: skip
        return rows


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


VERBS = {"better": "beats", "worse": "loses on the test set to", "tie": "ties with"}


def sentences(
    tested: list[ModelResult], winner: ModelResult, baseline: ModelResult | None, metric: str
) -> list[str]:
    if not winner.tests or winner.model is None:
        return [f"{winner.name} was best on validation, but could not be tested."]
    test = winner.tests[0]
    cases = f"{test.cases:,} cases of " if test.cases > test.users else ""
    figure = f"{metric.upper()} {winner.metrics[metric]:.4f} for {cases}{test.users:,} test users"
    return [
        f"Ship {_title(winner)}: best on validation, with {figure}."
        if winner.savable
        else f"{winner.name} wins: best on validation, with {figure}.",
        *(
            _margin(winner, other, called, metric, len(tested) - 1)
            for other, called in _rivals(tested, winner, baseline)
        ),
        f"It fits in {duration(winner.fit_seconds)} and ranks for one user in "
        f"{duration(winner.latency)}.",
        *_cheaper(tested, winner, metric),
    ]


def _title(result: ModelResult) -> str:
    assert result.model is not None
    return result.model.title if result.name == result.model.name else result.name


def _rivals(
    tested: list[ModelResult], winner: ModelResult, baseline: ModelResult | None
) -> list[tuple[ModelResult, str]]:
    popular = [
        result for result in tested if isinstance(result.model, Popular) and result is not winner
    ]
    rivals = []
    if baseline is winner:
        others = [result for result in tested if not (result.model and result.model.simple)]
        rivals = [(result, f"the best of the other kinds ({result.name})") for result in others[:1]]
    elif baseline is not None and not isinstance(baseline.model, Popular):
        rivals = [(baseline, f"the best simple model ({baseline.name})")]
    return [*rivals, *((result, "popularity") for result in popular)]


def _margin(
    winner: ModelResult, other: ModelResult, called: str, metric: str, comparisons: int
) -> str:
    lead, theirs = winner.lead_over(other, metric, comparisons), other.metrics[metric]
    share = f" by {abs(lead.mean) / theirs:.1%}" if theirs and lead.outcome != "tie" else ""
    unfinished = lead.outcome == "better" and other.status == "cut short"
    caveat = f" With more time, {other.name} may do better." if unfinished else ""
    return f"It {VERBS[lead.outcome]} {called}{share}: {lead}.{caveat}"


def _cheaper(tested: list[ModelResult], winner: ModelResult, metric: str) -> list[str]:
    def cost(result: ModelResult) -> float:
        return result.fit_seconds or 0.0

    cheaper = sorted((result for result in tested if cost(result) < cost(winner)), key=cost)
    for result in cheaper:
        if result.lead_over(winner, metric, len(tested) - 1).outcome != "worse":
            return [
                f"The cheapest model that is not measurably worse is {result.name}, "
                f"which fits in {duration(result.fit_seconds)}."
            ]
    return ["Every model that is cheaper to fit is measurably worse."] if cheaper else []
