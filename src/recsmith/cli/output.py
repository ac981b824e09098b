"""Results on stdout and in files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.errors import SettingError
from recsmith.runtime.files import replacing
from recsmith.runtime.options import log
from recsmith.runtime.terminal import aligned

FORMATS = (".csv", ".tsv", ".parquet", ".jsonl")
# What a spreadsheet would run as a formula. A plain negative number is safe as it is.
FORMULA, NEGATIVE_NUMBER = r"^\s*[=+\-@]|^[\t\r]", r"^-[1-9]\d*$"


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=1))


def print_metrics(metrics: Mapping[str, float]) -> None:
    ranking = [key.split("@") for key in metrics if "@" in key]
    names, ks = (list(dict.fromkeys(parts)) for parts in zip(*ranking, strict=True))
    rows = [[name, *(f"{metrics[f'{name}@{k}']:.4f}" for k in ks)] for name in names]
    print(aligned([["metric", *(f"@{k}" for k in ks)], *rows]))
    if "rmse" in metrics:
        print(f"\nRatings: RMSE {metrics['rmse']:.4f}, MAE {metrics['mae']:.4f}")


def check_format(out: Path | None) -> None:
    if out is not None and out.suffix.lower() not in FORMATS:
        raise SettingError(
            f"Cannot tell the format of {out}; end its name in one of {', '.join(FORMATS)}."
        )


def emit(frame: pd.DataFrame, out: Path | None, as_json: bool) -> None:
    """Lists go to a file, or else to stdout as JSON or as a table."""
    is_flat = not as_json if out is None else out.suffix.lower() in (".csv", ".tsv")
    if is_flat and "reasons" in frame:
        frame = frame.assign(reasons=["|".join(map(str, items)) for items in frame["reasons"]])
    table = pa.Table.from_pandas(frame, preserve_index=False)
    if out is not None:
        with replacing(out) as file:
            _write(table, file, out.suffix.lower())
        log.info("Wrote %s rows to %s.", f"{len(table):,}", out)
        if as_json:
            print_json({"out": str(out), "rows": len(table)})
    elif as_json:
        # A row a line. Indenting would take Python's slow encoder.
        print("[" + ",\n ".join(map(json.dumps, table.to_pylist())) + "]")
    else:
        if "fallback" in frame and not frame["fallback"].any():
            table = table.drop_columns("fallback")
        columns = (map(_cell, column.to_pylist()) for column in table.columns)
        print(aligned([table.column_names, *zip(*columns, strict=True)]))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:#.4g}" if isinstance(value, float) else "" if value is None else str(value)


def _write(table: pa.Table, file: BinaryIO, suffix: str) -> None:
    from pyarrow import csv, parquet

    if suffix == ".parquet":
        parquet.write_table(table, file)
    elif suffix == ".jsonl":
        for batch in table.to_batches(1 << 16):
            file.writelines(json.dumps(row).encode() + b"\n" for row in batch.to_pylist())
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
