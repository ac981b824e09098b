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
from recsmith.evaluation.judge import Judge
from recsmith.evaluation.statistics import Difference
from recsmith.experiment.entry import Entry
from recsmith.experiment.sentences import sentences
from recsmith.runtime.text import duration

LIBRARIES = ("recsmith", "numpy", "scipy", "numba", "pandas", "pyarrow", "optuna", "torch")


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """`entries` are in the order of validation, so the first is the winner."""

    entries: list[Entry]
    judge: Judge
    ks: tuple[int, ...]
    seed: int
    seconds: float

    def __getitem__(self, name: str) -> Entry:
        return {entry.name: entry for entry in self.entries}[name]

    @property
    def split(self) -> Split:
        return self.judge.split

    @property
    def repeats(self) -> bool:
        return self.judge.repeats

    @property
    def winner(self) -> str:
        return self.entries[0].name

    @property
    def objective(self) -> str:
        return f"ndcg@{self.ks[-1]}"

    @cached_property
    def tested(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.tests]

    @cached_property
    def baseline(self) -> Entry | None:
        """The simple model that did best on validation."""
        return next((entry for entry in self.tested if entry.model and entry.model.simple), None)

    def difference(self, entry: Entry, other: Entry | None) -> Difference | None:
        """In test NDCG, with an interval that allows for all being compared with `other`."""
        if other is None or entry is other or not entry.tests:
            return None
        return entry.lead_over(other, self.objective, len(self.tested) - 1)

    def outcome(self, entry: Entry) -> str:
        """Against the baseline. A model that was cut short is not declared worse."""
        if (margin := self.difference(entry, self.baseline)) is None:
            return ""
        return (
            "behind so far"
            if (margin.outcome, entry.status) == ("worse", "cut short")
            else margin.outcome
        )

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: its test metrics, its cost and how it was tuned."""
        rows = [entry.to_dict() for entry in self.entries]
        flat = [{"name": row.pop("name"), **row.pop("metrics"), **row} for row in rows]
        nested = ["cold_metrics", "importances", "source", "search"]
        return pd.DataFrame(flat).drop(columns=nested).set_index("name")

    def sentences(self) -> list[str]:
        """What to ship, by what margin, at what cost, and whether something cheaper would do."""
        return sentences(self.tested, self.entries[0], self.baseline, self.objective)

    def remarks(self) -> list[str]:
        """Why models are marked, with those of the same reason together."""
        names: dict[tuple[str, str], list[str]] = {}
        for entry in self.entries:
            if entry.reason:
                names.setdefault((entry.status, entry.reason), []).append(entry.name)
        return [
            f"{status.capitalize()}: {', '.join(them)}. {why}"
            for (status, why), them in names.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        def row(entry: Entry) -> dict[str, Any]:
            margin = self.difference(entry, self.baseline)
            return {
                **entry.to_dict(),
                "margin": margin and {**asdict(margin), "outcome": self.outcome(entry)},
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
            "verdict": self.sentences(),
            "objective": self.objective,
            "baseline": self.baseline and self.baseline.name,
            "data": {**self.fingerprints, "read": read},
            "split": {
                "test": split.protocol,
                "validation": split.validation.protocol,
                "recipe": split.recipe,
            },
            "k": self.ks,
            "repeats": self.repeats,
            "seed": self.seed,
            "seconds": self.seconds,
            "versions": versions(),
            "models": [row(entry) for entry in self.entries],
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
        for entry in self.entries:
            margin = self.difference(entry, against)
            if entry.validation is not None or entry.tests:
                quality = [entry.validation, *map(entry.metrics.get, shown)]
                rows.append([
                    entry.name + ("*" if entry.status == "cut short" else ""),
                    *("" if value is None else f"{value:.4f}" for value in quality),
                    f"{margin.mean:+.4f} {self.outcome(entry)}" if margin else "",
                    str(len(entry.trials) or ""),
                    *map(duration, (entry.seconds or None, entry.fit_seconds, entry.latency)),
                    entry.model.describe_settings() if entry.model else "",
                ])  # fmt: skip
        return rows


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for library in LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found
