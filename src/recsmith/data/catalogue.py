"""A table of items or of users: their titles and features."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from recsmith.data.ids import Ids
from recsmith.data.taking import taken

TITLE = "title"


@dataclass(frozen=True, eq=False)
class Catalogue:
    """One row of `attributes` for each of `ids`, which need not be those of any log.

    `kinds` says what each column that is a feature holds, and `models` names the pretrained model
    of a kind.
    """

    ids: Ids
    attributes: pa.Table
    kinds: dict[str, str] = field(default_factory=dict)
    models: dict[str, str] = field(default_factory=dict)
    folder: str | None = None  # where relative paths of images start
    title_column: str | None = None  # what the file calls the title

    @property
    def written_names(self) -> list[str]:
        """The names of the columns as the file has them."""
        names = self.attributes.column_names
        return [(self.title_column or name) if name == TITLE else name for name in names]

    @property
    def spellings(self) -> dict[str, str]:
        """The name of each column here, by the names that later rows may give it."""
        names = self.attributes.column_names
        return dict(zip([*names, *self.written_names], names * 2, strict=True))

    def attributes_of(self, ids: Ids) -> pa.Table:
        """A row for each of `ids`, of nulls where it is not listed."""
        return (
            taken(self.attributes, self.ids.locate(ids))
            if self.attributes.num_columns
            else self.attributes
        )

    def among(self, ids: Ids) -> "Catalogue":
        return replace(self, ids=ids, attributes=self.attributes_of(ids))


def has_features(table: Catalogue | None) -> bool:
    return table is not None and bool(table.kinds)
