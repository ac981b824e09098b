"""Which saved models a recommender was made from, so that saving it loses no one else's update."""

from dataclasses import dataclass, field
from pathlib import Path

from recsmith.errors import StoreError


@dataclass(frozen=True)
class Lineage:
    """A set for each ancestor and one for the recommender itself, of the folders and versions
    that it was loaded from or saved as.
    """

    generations: list[set[tuple[Path, str]]] = field(default_factory=lambda: [set()])

    def child(self) -> "Lineage":
        return Lineage([*self.generations, set()])

    def mark_changed(self) -> None:
        """For a change that came to nothing, and so must not undo another's either."""
        if len(self.generations) == 1:
            self.generations.insert(0, set())

    def record(self, folder: Path, version: str) -> None:
        self.generations[-1].add((folder.resolve(), version))

    def require_current(self, folder: Path, version: str | None) -> None:
        """A changed model may replace only what it was made from. A whole one replaces any."""
        place = folder.resolve()
        known = {v for saves in self.generations for where, v in saves if where == place}
        if len(self.generations) > 1 and known and version not in (*known, None):
            raise StoreError(
                f"The model at {folder} has been replaced since this one was made from it, and "
                "saving would undo that; load it again and repeat the change, or save elsewhere."
            )
