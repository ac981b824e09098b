"""Lists out: to a file, a bucket or a table in a database."""

import json
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.errors import SettingError
from recsmith.io import databases
from recsmith.runtime.files import is_database, is_remote, replacing, require_writable
from recsmith.runtime.options import log

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl")
# What a spreadsheet would run as a formula. A plain negative number is safe as it is.
FORMULA, NEGATIVE_NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^-[1-9]\d*$"


def check_target(out: Any) -> None:
    """Refuse, before any work, what `write_lists` could not write."""
    if is_database(out):
        databases.check_target(out)
    elif out.suffix.lower() not in FORMATS:
        raise SettingError(
            f"Cannot tell the format of {out}; end its name in one of {', '.join(FORMATS)}."
        )
    elif is_remote(out):
        require_writable(out.parent)


def write_lists(frame: pd.DataFrame, out: Any) -> None:
    """What was at `out` stays whole until the lists replace it."""
    suffix = "" if is_database(out) else out.suffix.lower()
    frame = flattened(frame) if suffix in (".csv", ".tsv") else frame
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if is_database(out):
        databases.replace_table(out, table)
    else:
        with replacing(out) as file:
            _write(table, file, suffix)


def flattened(frame: pd.DataFrame) -> pd.DataFrame:
    """With its lists, such as reasons and tags, as text."""

    def joined(cell: object) -> object:
        return "|".join(str(e) for e in cell if e is not None) if isinstance(cell, list) else cell

    return frame.assign(**{str(n): frame[n].map(joined) for n in frame if frame[n].dtype == object})


def _write(table: pa.Table, file: BinaryIO, suffix: str) -> None:
    from pyarrow import csv, parquet

    if suffix == ".parquet":
        parquet.write_table(table, file)
    elif suffix == ".jsonl":
        for batch in table.to_batches(1 << 16):
            file.writelines(
                json.dumps(row, default=str).encode() + b"\n" for row in batch.to_pylist()
            )
    else:
        delimiter = "," if suffix == ".csv" else "\t"
        safe = pa.table({name: _defused(table[name], name) for name in table.column_names})
        texts = [column for column in safe.columns if _is_text(column)]
        special = any(
            pc.any(pc.match_substring_regex(c.unique(), r'[",;\t\r\n]')).as_py() for c in texts
        )
        style = "needed" if special else "none"
        csv.write_csv(
            safe,
            file,
            csv.WriteOptions(delimiter=delimiter, quoting_style=style, quoting_header="none"),
        )


def _is_text(column: pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _defused(column: pa.ChunkedArray, name: str) -> pa.ChunkedArray:
    """With an apostrophe before what would be a formula, which spreadsheets take to mean text."""
    if not _is_text(column):
        return column
    values = column.unique()
    risky = pc.and_not(
        pc.match_substring_regex(values, FORMULA), pc.match_substring_regex(values, NEGATIVE_NUMBER)
    )
    if not pc.any(risky).as_py():
        return column
    log.warning(
        "Some cells of %r begin with ' so that no spreadsheet runs them; .parquet and "
        ".jsonl are exact.",
        name,
    )
    quoted = pc.utf8_replace_slice(column, 0, 0, "'")
    return pc.if_else(pc.is_in(column, values.filter(risky)), quoted, column)
