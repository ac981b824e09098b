"""A table of items or of users: their titles and features."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from recsmith.data.ids import Ids
from recsmith.data.taking import taken
from recsmith.errors import DataError
from recsmith.io.columns import respelled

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

    def merged(self, later: "Catalogue") -> "Catalogue":
        """Both tables. A row of `later` replaces the one with its ID, in its own columns."""
        ids = self.ids.union(later.ids)
        ours, theirs = self.attributes_of(ids), later.attributes_of(ids)
        names = later.written_names if self.title_column else theirs.column_names
        rows = np.arange(len(ids)) + len(ids) * (later.ids.locate(ids) >= 0)
        columns = dict(zip(ours.column_names, ours.columns, strict=True))
        for name, column in zip(respelled(names, self.spellings), theirs.columns, strict=True):
            if name in columns:
                column = stacked(ours[name], column, name, self.kinds.get(name)).take(rows)
            columns[name] = column
        title_column = self.title_column or later.title_column
        return replace(self, ids=ids, attributes=pa.table(columns), title_column=title_column)


def has_features(table: Catalogue | None) -> bool:
    return table is not None and bool(table.kinds)


def stacked(
    first: pa.ChunkedArray, second: pa.ChunkedArray, name: str, kind: str | None
) -> pa.ChunkedArray:
    """As the wider of their types, as text where a file meets a frame, or as lists of tags."""
    from recsmith.data import tags  # loading a model does without Arrow's compute functions

    pair = first, second
    with suppress(pa.ArrowTypeError, pa.ArrowInvalid):
        tables = [pa.table({name: column}) for column in pair]
        return pa.concat_tables(tables, promote_options="permissive")[name]
    if not any(pa.types.is_nested(column.type) for column in pair):
        return stacked(first.cast(pa.large_string()), second.cast(pa.large_string()), name, kind)
    for known, blank in (pair, pair[::-1]):  # an empty column has no type of its own
        if np.asarray(blank.is_null(nan_is_null=True)).all():
            gaps = pa.chunked_array([pa.nulls(len(blank), known.type)])
            both = (known, gaps) if known is first else (gaps, known)
            return pa.chunked_array([*both[0].chunks, *both[1].chunks], known.type)
    elements = [column.type.value_type for column in pair if tags.is_list(column)]
    if not elements or any(pa.types.is_floating(e) or pa.types.is_nested(e) for e in elements):
        raise DataError(
            f"The column {name!r} held {first.type} and now holds {second.type}; give it as before."
        )
    commas = kind == "tags" and not tags.is_list(first)
    separators = tags.SEPARATORS_WITH_COMMA if commas else tags.SEPARATORS
    lists = [tags.as_lists(*tags.split_tags(column, separators), len(column)) for column in pair]
    return stacked(lists[0], lists[1], name, kind)
