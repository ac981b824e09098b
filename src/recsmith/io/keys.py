"""Which column of a table of items or users holds the IDs of the log."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.data.report import ColumnFormat
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.cells import ZERO_DECIMALS, tidy_text
from recsmith.io.options import as_sources
from recsmith.io.sample import MIN_ROWS, Cells, Sample, flag
from recsmith.io.sources import open_table, reading
from recsmith.io.table import Table, by_column

KEY_NAME = re.compile(f"({columns.ID}|sku|handle|slug|ur[il])$")
# A table that has less of the log's IDs, and whose own IDs are as seldom in the log, is in doubt.
MIN_SHARED = 0.2


def key_columns(names: Sequence[str], role: str, id_column: str) -> list[str]:
    """The columns that could hold the IDs, the likeliest first."""
    words = {name: columns.plain(name) for name in names}
    own = columns.plain(id_column.rpartition(".")[2])
    same = [name for name in names if words[name] == own and not own.isdecimal()]
    titles = columns.usual(names, "title")
    usual = [name for name in columns.usual(names, role) if name not in titles]
    ids = [name for name in names if words[name] == "id"]
    others = [name for name in names if KEY_NAME.search(words[name])]
    return list(
        dict.fromkeys([*same, *usual, *ids, names[0], *others, *columns.ranked(names, role)])
    )


class Listing:
    """A table of items or users. It is loaded once, since it may be a pipe or a query."""

    def __init__(self, source: Any, role: str, hints: Sequence[str]) -> None:
        with reading(source):
            table = open_table(source, hints=[*hints, "id"])
            loaded = table.load(table.names)
            self.cells = {name: loaded.pop(name) for name in table.names}
        if broken := sum(loaded.unreadable.values()):
            raise DataError(
                f"{broken:,} rows of the {role}s table have more cells than it has columns; "
                "put quotes around titles that hold the delimiter."
            )
        self.source = source
        self.table = Table(
            table.names, by_column(self.cells.__getitem__), table.typed, table.guesses
        )

    def ids(self, names: Iterable[str]) -> dict[str, pa.Array]:
        """The distinct values of those columns that could hold IDs."""
        return {n: _ids(self.cells[n]) for n in names if not pa.types.is_nested(self.cells[n].type)}


class Keys:
    """The tables that are given for a role, and how well their columns match one of the log."""

    def __init__(self, tables: Any, role: str, given: str | None, hints: Sequence[str]) -> None:
        """`hints` are the names of the log's columns."""
        self.hints = [columns.plain(name.rpartition(".")[2]) for name in (*hints, given or role)]
        self.sources = [] if tables is None else as_sources(tables)
        self.role, self.given = role, given

    @cached_property
    def listings(self) -> list[Listing]:
        return [Listing(source, self.role, self.hints) for source in self.sources]

    @cached_property
    def tables(self) -> list[tuple[Sample, dict[str, pa.Array]]]:
        """With the IDs in each column that could hold them."""
        found = []
        for each in self.listings:
            names = key_columns(each.table.names, self.role, self.given or self.role)
            names += [n for n in each.cells if n not in names and columns.plain(n) in self.hints]
            with reading(each.source):
                found.append((Sample(each.table), each.ids(names)))
        return found

    def listed_share(self, cells: Cells) -> float:
        ids = pa.array(cells.values.unique(), pa.large_string())
        shares = [_share(ids, keys) for _, table in self.tables for keys in table.values()]
        return max(shares, default=0)

    def format(self, ids: pa.Array, name: str) -> ColumnFormat:
        """What `read_catalogue` needs to know to match these IDs of the column `name`."""
        if not self.sources:
            return {}
        wanted = _ids(pa.chunked_array([ids]))
        keys = tuple(self.key(sample, table, wanted, name) for sample, table in self.tables)
        form = ColumnFormat()
        for key, (sample, table) in zip(keys, self.tables, strict=True):
            if key != key_columns(sample.names, self.role, name)[0]:
                form["keys"] = keys
            listed = table.get(key, wanted)
            if _share(wanted, listed, exactly=True) < _share(wanted, listed) and all(
                len(_bare(each).unique()) == len(each) for each in (listed, wanted)
            ):
                form |= padding(ids) or ({"width": 0} if wanted.equals(_bare(wanted)) else {})
        return form

    def key(self, sample: Sample, table: dict[str, pa.Array], ids: pa.Array, name: str) -> str:
        if self.given:
            return columns.named(sample.names, self.given)
        names = key_columns(sample.names, self.role, name)
        shares = {each: _share(ids, table[each]) for each in names if each in table}
        first, best = names[0], max(shares, key=lambda each: shares[each], default=names[0])
        if first not in table or len(ids) < MIN_ROWS / 2 or not shares[best]:
            return first if shares.get(first) or not shares.get(best) else best
        option = f"{self.role}s-key"
        if shares[best] / 2 < shares[first] < 0.9 * shares[best]:
            readings = {f"it is {each!r}": flag(option, each) for each in (best, first)}
            doubt = (
                f"In the {self.role}s table, {best!r} has {shares[best]:.0%} of the log's "
                f"{self.role}s and {first!r} has {shares[first]:.0%}, so either could be the ID"
            )
            raise sample.question(doubt, readings, [best, first])
        key = first if shares[first] >= 0.9 * shares[best] else best
        if max(shares[key], _share(table[key], ids)) < MIN_SHARED:
            readings = {
                "another column has the IDs": f"--{option} NAME",
                "that is right": flag(option, key),
            }
            doubt = (
                f"By its column {key!r}, the {self.role}s table has only {shares[key]:.0%} of the "
                f"log's {self.role}s"
            )
            raise sample.question(doubt, readings, [key])
        return key


def padding(ids: pa.Array) -> ColumnFormat:
    """The one length of IDs that start with zeros, which a spreadsheet would drop."""
    texts = pd.Series(ids.cast(pa.large_string()), dtype="str")
    lengths = texts.str.len().unique()
    return {"width": int(lengths[0])} if len(lengths) == 1 and texts.str.match(r"0\d").any() else {}


def _ids(column: pa.ChunkedArray) -> pa.Array:
    texts = tidy_text(column).drop_null().unique()
    is_plain = pc.all(pc.ascii_is_alnum(texts)).as_py()
    return texts if is_plain else pc.replace_substring_regex(texts, ZERO_DECIMALS, r"\1")


def _bare(ids: pa.Array) -> pa.Array:
    is_padded = pc.any(pc.starts_with(ids, "0")).as_py()
    return pc.replace_substring_regex(ids, r"^0+(\d+)$", r"\1") if is_padded else ids


def _share(ids: pa.Array, among: pa.Array, exactly: bool = False) -> float:
    """Of `ids`, those that are `among` the others, by default without regard to leading zeros."""
    ids, among = (ids, among) if exactly else (_bare(ids), _bare(among))
    return float(pc.mean(pc.is_in(ids, among)).as_py() or 0)
