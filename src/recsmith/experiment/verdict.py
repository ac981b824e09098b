"""The outcome of a comparison."""

import json
import os
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from recsmith import store
from recsmith.data.split import Split
from recsmith.errors import StoreError
from recsmith.evaluation.statistics import Difference
from recsmith.experiment.entry import Entry
from recsmith.experiment.sentences import sentences
from recsmith.recommender import Recommender
from recsmith.runtime.files import replacing, writing
from recsmith.runtime.text import aligned, duration

RESULTS = "results.json"
MODEL = "model"


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """`entries` are in the order of validation, so the first is the winner.

    `recommender` is the winner, refitted on all the data.
    """

    entries: list[Entry]
    recommender: Recommender
    split: Split
    ks: tuple[int, ...]
    repeats: bool
    seed: int
    seconds: float

    def __repr__(self) -> str:
        return f"{aligned(self._rows())}\n\n" + "\n".join([*self.remarks(), *self.sentences()])

    def __getitem__(self, name: str) -> Entry:
        return {entry.name: entry for entry in self.entries}[name]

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

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model: its test metrics, its cost and how it was tuned."""
        rows = [entry.to_dict() for entry in self.entries]
        flat = [{"name": row.pop("name"), **row.pop("metrics"), **row} for row in rows]
        return pd.DataFrame(flat).drop(columns="cold_metrics").set_index("name")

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
                "margin": margin and {**asdict(margin), "outcome": margin.outcome},
            }

        return {
            "recsmith": version("recsmith"),
            "winner": self.winner,
            "verdict": self.sentences(),
            "objective": self.objective,
            "baseline": self.baseline and self.baseline.name,
            "models": [row(entry) for entry in self.entries],
            "split": {"test": self.split.protocol, "validation": self.split.validation.protocol},
            "repeats": self.repeats,
            "seed": self.seed,
            "seconds": self.seconds,
        }

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `results.json` and the winner as `model`."""
        folder = Path(folder).expanduser()
        check_target(folder)
        self.recommender.save(folder / MODEL)
        with replacing(folder / RESULTS) as file:
            file.write(json.dumps(self.to_dict(), indent=1).encode())

    def _rows(self) -> list[list[str]]:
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
                    f"{margin.mean:+.4f} {margin.outcome}" if margin else "",
                    str(len(entry.trials) or ""),
                    *map(duration, (entry.seconds or None, entry.fit_seconds, entry.latency)),
                    entry.model.describe_settings() if entry.model else "",
                ])  # fmt: skip
        return rows


def check_target(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be written or holds someone else's files."""
    with writing(folder):
        nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise StoreError(f"Cannot write into {nearest}; choose another place.")
        names = {entry.name for entry in folder.iterdir()} if nearest == folder else set()
        ours = all(name == MODEL or name.startswith(".recsmith-") for name in names)
        with suppress(OSError, ValueError, TypeError):
            ours = "recsmith" in json.loads((folder / RESULTS).read_bytes())
    if not ours:
        raise StoreError(
            f"{folder} holds files that recsmith did not write; choose a new or empty folder."
        )
    store.check_target(folder / MODEL)
