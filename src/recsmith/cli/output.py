"""Results on stdout and in files."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from recsmith.errors import SettingError
from recsmith.io import writing
from recsmith.runtime.files import is_database
from recsmith.runtime.options import log
from recsmith.runtime.terminal import aligned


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
    if out is not None:
        writing.check_target(out)


def destination(out: Any, table: str | None) -> Any:
    """`--out` and `--table` as one place, which has been checked."""
    if table is not None:
        if not is_database(out):
            raise SettingError("--table is for a database; add --out with its URL.")
        out = out.with_parameters(table=table)
    check_format(out)
    return out


def emit(frame: pd.DataFrame, out: Path | None, as_json: bool) -> None:
    """Lists go to a file or a database, or else to stdout as JSON or as a table."""
    if out is not None:
        writing.write_lists(frame, out)
        log.info("Wrote %s rows to %s.", f"{len(frame):,}", out)
        if as_json:
            print_json({"out": str(out), "rows": len(frame)})
        return
    table = pa.Table.from_pandas(
        frame if as_json else writing.flattened(frame), preserve_index=False
    )
    if as_json:
        # A row a line. Indenting would take Python's slow encoder.
        rows = (json.dumps(row, default=str) for row in table.to_pylist())
        print("[" + ",\n ".join(rows) + "]")
    else:
        if "fallback" in frame and not frame["fallback"].any():
            table = table.drop_columns("fallback")
        columns = (map(_cell, column.to_pylist()) for column in table.columns)
        print(aligned([table.column_names, *zip(*columns, strict=True)]))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:#.4g}" if isinstance(value, float) else "" if value is None else str(value)
