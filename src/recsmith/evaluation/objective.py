"""The metric by which settings and models are chosen."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from recsmith.arrays import Doubles
from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.errors import DataError, SettingError, suggest
from recsmith.evaluation.metrics import PER_USER
from recsmith.io import columns
from recsmith.io.cells import read_numbers
from recsmith.runtime.options import log, require_count

VALUE = "value"
VALUE_COLUMN = re.compile("price|margin|profit|value", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class ItemValues:
    """What a hit on each of `ids` is worth, from a column of the items table."""

    column: str
    ids: Ids
    values: Doubles

    @staticmethod
    def read(table: Catalogue | None, column: str | None) -> "ItemValues":
        if table is None:
            raise SettingError("The metric value needs prices or margins; give them with --items.")
        names = table.attributes.column_names
        if column is None:
            if len(likely := list(filter(VALUE_COLUMN.search, names))) != 1:
                raise SettingError(
                    "Name the column that says what an item is worth with --value-col: one of "
                    f"{', '.join(likely or names)}."
                )
            column = likely[0]
            log.info("A hit is worth its item's %r.", column)
        column = columns.named(names, column)
        values = read_numbers(table.attributes[column], column, None)
        usable = np.isfinite(values) & (values >= 0)
        if not values[usable].any():
            raise DataError(f"No item has a {column!r} above 0; choose another --value-col.")
        if unusable := np.count_nonzero(~usable):
            log.warning("%s items have no %r, or one below 0, and count as 0.", unusable, column)
        return ItemValues(column, table.ids, np.where(usable, values, 0))

    def of(self, items: Ids) -> Doubles:
        """An item that is not listed is worth nothing."""
        return np.asarray(np.append(self.values, 0)[self.ids.locate(items)])


@dataclass(frozen=True)
class Objective:
    """A metric of each case, and the length of list at which it is maximised."""

    metric: str = "ndcg"
    k: int = 20
    values: ItemValues | None = None

    def __str__(self) -> str:
        return f"{self.metric}@{self.k}"

    @staticmethod
    def parse(text: str | None, k: int, value_col: str | None = None) -> "Objective":
        """From a name such as "recall", which is taken at `k`, or "recall@10"."""
        default = "ndcg" if value_col is None else VALUE
        name, at, length = str(text or default).strip().lower().replace("-", "_").partition("@")
        if name not in (known := [*PER_USER, VALUE]):
            raise SettingError(f"There is no metric {name!r} to maximise; {suggest(name, known)}")
        cutoff: Any = (int(length) if length.isdecimal() else length) if at else k
        require_count("The k of a metric", cutoff)
        return Objective(name, min(cutoff, 2**31 - 1))

    def with_values(self, table: Catalogue | None, column: str | None) -> "Objective":
        """With the worth of each item, if the metric needs it or a column is named."""
        if column is None and self.metric != VALUE:
            return self
        return Objective(self.metric, self.k, ItemValues.read(table, column))


NDCG = Objective()
