"""The outcome of a comparison, to show and to save."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from recsmith import store
from recsmith.errors import StoreError
from recsmith.experiment.findings import Findings
from recsmith.experiment.report import page
from recsmith.recommender import Recommender
from recsmith.runtime.files import replacing, writing
from recsmith.runtime.text import aligned

RESULTS, REPORT, MODEL = "results.json", "report.html", "model"


@dataclass(frozen=True, eq=False, repr=False)
class Verdict(Findings):
    """`recommender` is the winner, refitted on all the data."""

    recommender: Recommender

    def __repr__(self) -> str:
        return f"{aligned(self.rows())}\n\n" + "\n".join([*self.remarks(), *self.sentences()])

    def _repr_html_(self) -> str:
        return page.summary(self)

    def html(self, samples: bool = True) -> str:
        """The report. Without `samples` it holds no user's history and no item's name."""
        return page.whole(self, samples)

    def report(self, path: str | os.PathLike[str], samples: bool = True) -> None:
        """Write the report, as one file that needs no network."""
        html = self.html(samples)
        with replacing(Path(path).expanduser()) as file:
            file.write(html.encode(errors="replace"))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write `results.json`, `report.html` and the winner as `model`."""
        folder = Path(folder).expanduser()
        check_target(folder)
        self.recommender.save(folder / MODEL)
        with replacing(folder / RESULTS) as file:
            file.write(json.dumps(self.to_dict(), indent=1).encode())
        self.report(folder / REPORT)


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
