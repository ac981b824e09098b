"""Titles and attributes of items."""

from dataclasses import dataclass

import pyarrow as pa

from recsmith.data.ids import Ids

TITLE = "title"


@dataclass(frozen=True, eq=False)
class Catalogue:
    """One row of `attributes` for each of `items`, which need not be those of any log."""

    items: Ids
    attributes: pa.Table

    def attributes_of(self, items: Ids) -> pa.Table:
        """A row for each of `items`, of nulls where it is not listed."""
        positions = self.items.locate(items)
        rows = pa.array(positions, mask=positions < 0)
        return self.attributes.take(rows) if self.attributes.num_columns else self.attributes
