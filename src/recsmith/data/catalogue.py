"""A table of items or of users: their titles and features."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from recsmith.data.ids import Ids
from recsmith.data.taking import taken
from recsmith.errors import DataError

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

    def attributes_of(self, ids: Ids) -> pa.Table:
        """A row for each of `ids`, of nulls where it is not listed."""
        return (
            taken(self.attributes, self.ids.locate(ids))
            if self.attributes.num_columns
            else self.attributes
        )

    def among(self, ids: Ids) -> "Catalogue":
        return replace(self, ids=ids, attributes=self.attributes_of(ids))

    def merged(self, later: "Catalogue") -> "Catalogue":
        """Both tables. A row of `later` replaces the one with its ID, in its own columns."""
        ids = self.ids.union(later.ids)
        ours, theirs = self.attributes_of(ids), later.attributes_of(ids)
        rows = np.arange(len(ids)) + len(ids) * (later.ids.locate(ids) >= 0)
        columns = dict(zip(ours.column_names, ours.columns, strict=True))
        for name, column in zip(theirs.column_names, theirs.columns, strict=True):
            columns[name] = (
                _stacked(ours[name], column, name).take(rows) if name in columns else column
            )
        return replace(self, ids=ids, attributes=pa.table(columns))


def has_features(table: Catalogue | None) -> bool:
    return table is not None and bool(table.kinds)


def _stacked(first: pa.ChunkedArray, second: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """As the wider of their types, or as text where a file meets a frame."""
    try:
        tables = [pa.table({name: column}) for column in (first, second)]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    except pa.ArrowTypeError:
        if pa.types.is_nested(first.type) or pa.types.is_nested(second.type):
            raise DataError(
                f"The column {name!r} held {first.type} and now holds {second.type}; "
                "give it as before."
            ) from None
        return _stacked(first.cast(pa.large_string()), second.cast(pa.large_string()), name)
