"""The outcome of a comparison, to show and to save."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Self

from recsmith import store
from recsmith.errors import RecsmithError, StoreError, as_failure
from recsmith.experiment.last_fit import LastFit
from recsmith.recommender import Recommender
from recsmith.report import page
from recsmith.report.findings import Findings
from recsmith.runtime.files import as_path, replacing, require_writable, writing
from recsmith.runtime.options import log
from recsmith.tuning.journal import Journal

RESULTS, REPORT, MODEL = "results.json", "report.html", "model"
UNSAVED = "The winner has not been saved; a model in this folder is an earlier one."


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Findings):
    """What `compare` found. A failure of the last fit leaves the findings whole.

    Attributes:
        winner: The name of the model that was best on validation.
        evidence: "sufficient", or "insufficient" with the reasons and remedies in `doubts`.
        baseline: The row of the best simple model.
        test_users: How many distinct users were tested, over all folds.
        stopped_early: Whether over a fifth of the budget was not needed.
        shipped: The row of the winner, or if that cannot be saved, of the best model that can.
        table: A frame with a row for each contender.
        recommender: The shipped model, refitted on all the data.
        astray: Why the tested weights are shipped instead, if that fit went astray.

    Example:
        >>> verdict = rs.compare(split)
        >>> verdict["ease"].metrics
    """

    last_fit: LastFit | None
    journal: Journal | None = None  # is kept until there is a model to show for it

    @cached_property
    def recommender(self) -> Recommender:
        """The model that is `shipped`, refitted on all the data."""
        if self.last_fit is None:
            raise StoreError("No model that can be saved was tested; add one such as 'ease'.")
        return self.last_fit.recommender()

    @property
    def astray(self) -> str:
        return self.last_fit.warning if self.last_fit else ""

    def with_refit(self) -> Self:
        """Fit `recommender` now. If that fails, its first use tries again and raises."""
        try:
            _ = self.recommender
        except RecsmithError as error:
            log.warning("The results stand, but the winner's last fit failed. %s", error)
        else:
            self._discard_trials()
        return self

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        return page.summary(self)

    def html(self, samples: bool = True) -> str:
        """The report as text.

        Args:
            samples: Whether to show some users' histories and lists, with the names of items.

        Returns:
            A whole HTML page.

        Example:
            >>> page = verdict.html(samples=False)
        """
        return page.whole(self, samples)

    def report(self, path: str | os.PathLike[str], samples: bool = True) -> None:
        """Write the report, as one file that needs no network.

        Args:
            path: The file to write.
            samples: Whether to show some users' histories and lists, with the names of items.

        Raises:
            StoreError: The file cannot be written.

        Example:
            >>> verdict.report("report.html")
        """
        html = self.html(samples)
        with replacing(as_path(path)) as file:
            file.write(html.encode(errors="replace"))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `results.json`, `report.html` and then the shipped model as `model`.

        Until the model is in place, the results say so under `unsaved`. Whatever fails, the rest is
        still written.

        Args:
            folder: A new folder, an empty one, or that of an earlier comparison.

        Raises:
            StoreError: The folder holds something else, or cannot be written.
            RecsmithError: The last fit failed.

        Example:
            >>> verdict.save("run")
        """
        folder = as_path(folder)
        check_target(folder)

        def write_results(**more: str) -> None:
            with replacing(folder / RESULTS) as file:
                file.write(json.dumps(self.to_dict() | more, indent=1).encode())

        def write_model() -> None:
            known = self.astray
            self.recommender.save(folder / MODEL)
            write_results()
            if self.astray != known:
                self.report(folder / REPORT)

        failures = []
        with store.locked(folder / MODEL):  # so that all three are of one comparison
            first = partial(write_results, unsaved=UNSAVED)
            for write in (first, partial(self.report, folder / REPORT), write_model):
                try:
                    write()
                except Exception as error:
                    failures.append(as_failure(error))
        if failures:
            raise failures[-1]
        self._discard_trials()

    def _discard_trials(self) -> None:
        if self.journal is not None:
            self.journal.discard()


def check_target(folder: Path) -> None:
    """Refuse, before any work, a folder that cannot be written or holds someone else's files."""
    require_writable(folder)
    with writing(folder):
        names = {entry.name for entry in folder.iterdir()} if folder.exists() else set()
        ours = all(name == MODEL or name.startswith(".recsmith-") for name in names)
        with suppress(OSError, ValueError, TypeError):
            ours = "recsmith" in json.loads((folder / RESULTS).read_bytes())
    if not ours:
        raise StoreError(
            f"{folder} holds files that recsmith did not write; choose a new or empty folder."
        )
    store.check_target(folder / MODEL)
