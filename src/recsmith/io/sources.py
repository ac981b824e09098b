"""Files, folders, frames and matrices, each opened as a `Table`."""

import json
import os
import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.data.ids import id_text
from recsmith.errors import DataError, RecsmithError, TooLargeError
from recsmith.io.delimited import SAMPLE_BYTES, delimited_table
from recsmith.io.table import SAMPLE_ROWS, Header, Table, by_column, dated_fields, find_layout
from recsmith.runtime.executor import Executor

SHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
MAX_KEYS = 500
MAX_NESTING = 500  # far deeper, Arrow's reader crashes before version 27
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d\S*)?")

PARQUET_NAME = r"(?i)\.(parquet|pq)(\.(gzip|snappy|zstd))?$"
PARQUET_MAGIC = rb"PAR1[^\t\n\r -\xff]"  # a text file may start with the ID PAR12
# These keep removed rows in their folders, and a list of the live files elsewhere.
TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}


def open_table(
    source: Any, header: Header = None, hints: Collection[str] = (), threads: int = 1
) -> Table:
    """`hints` are column names that help to find a header."""
    if isinstance(source, str | os.PathLike):
        return _open_path(Path(source).expanduser(), header, hints, threads)
    if isinstance(source, Mapping):
        source = pd.DataFrame(source)
    if isinstance(source, pd.DataFrame):
        return _frame_table(source)
    if hasattr(source, "__arrow_c_stream__"):
        table = pa.table(source)
        return Table(table.column_names, by_column(table.column), dated=dated_fields(table.schema))
    if hasattr(source, "tocoo"):
        return _matrix_table(source)
    raise DataError(
        f"Cannot read a {type(source).__name__}; pass a path, a data frame or a SciPy "
        "sparse matrix."
    )


@contextmanager
def reading(source: Any) -> Iterator[None]:
    """Report what goes wrong in a library's reader as an error about `source`."""
    name = str(source) if isinstance(source, str | os.PathLike) else "the data"
    try:
        yield
    except RecsmithError:
        raise
    except MemoryError as error:
        raise TooLargeError(f"{name} does not fit in memory; read a part of it.") from error
    except (OSError, ValueError, RecursionError, pa.ArrowException, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0][:200].rstrip(".")
        raise DataError(f"Cannot read {name} ({cause}); check the path and the file.") from error


def _open_path(path: Path, header: Header, hints: Collection[str], threads: int) -> Table:
    suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
    if path.is_dir() or _is_parquet(path):
        return _parquet_table(path, threads)
    if path.suffix.lower() in SHEETS:
        return _sheet_table(path, header, hints)
    if suffixes & JSON_LINES and ".csv" not in suffixes:
        return _json_table(_utf8(path, threads), threads)
    return delimited_table(_utf8(path, threads), header, hints, threads)


def _utf8(path: Path, threads: int) -> pa.Buffer:
    if not path.is_file():  # a pipe; opening a missing file raises the usual error
        raw = pa.py_buffer(path.read_bytes())
    elif path.suffix.lower() in (".gz", ".bz2", ".zst"):
        raw = pa.py_buffer(pa.input_stream(path).read())
    else:
        raw = pa.memory_map(str(path)).read_buffer()
    codes = np.frombuffer(raw, np.uint8)
    if (
        max(Executor(threads).map(lambda a, b: codes[a:b].max(initial=0), len(codes), 1 << 24))
        < 128
    ):
        return raw  # ASCII needs no decoding and no copy
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(raw.to_pybytes(), user_encodings=["utf-8", "windows-1252"]).unicode_markup
    return pa.py_buffer((text or "").encode())


def _sheet_table(path: Path, header: Header, hints: Collection[str]) -> Table:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            for name in visible
        }
    except CalamineError as error:
        raise ValueError(str(error)) from error
    # The longest sheet is the table. Others with the same header continue it; notes do not.
    found = []
    for cells in sorted(filter(None, sheets.values()), key=len, reverse=True) or [[]]:
        sample = [[id_text(cell) for cell in row] for row in cells[:SAMPLE_ROWS]]
        found.append((cells, find_layout(sample, header, hints)))
    layout = found[0][1]
    parts = {id(cells): other.start for cells, other in found if other.names == layout.names}
    rows = [
        row for cells in sheets.values() if id(cells) in parts for row in cells[parts[id(cells)] :]
    ]

    def column(name: str) -> pa.ChunkedArray:
        at = layout.names.index(name)
        return pa.chunked_array([[id_text(row[at]) for row in rows]], pa.string())

    dated = [name for at, name in enumerate(layout.names) if _are_dates(row[at] for row in rows)]
    return Table(layout.names, by_column(column), False, layout.guesses, dated)


def _json_table(text: pa.Buffer, threads: int) -> Table:
    from pyarrow.json import ReadOptions, read_json

    if len(text) == 0:
        raise DataError("The file is empty; it needs a row for each event.")
    # Arrow makes a whole column of every key, and refuses one that holds both 7 and "A7".
    keys = set(re.findall(rb'"([^"]*)"\s*:', text[:SAMPLE_BYTES].to_pybytes()))
    if len(keys) <= MAX_KEYS and _nesting(text) <= MAX_NESTING:
        with suppress(pa.ArrowInvalid):
            options = ReadOptions(use_threads=threads > 1)
            table = read_json(pa.BufferReader(text), options)
            heads = table[:SAMPLE_ROWS].to_pydict()
            dated = [name for name, cells in heads.items() if _are_dates(cells, written=True)]
            return replace(open_table(table), dated=dated)
    lines = text.to_pybytes()
    # Newlines are kept, so that an error names the right line.
    as_array = b"[%b]" % re.sub(rb"}(?=[ \t\r]*\n\s*{)", b"},", lines)
    records = json.loads(lines if lines.lstrip()[:1] == b"[" else as_array)
    if not all(isinstance(record, dict) for record in records):
        raise DataError('Each JSON record must be an object, as {"user": 1, "item": 2}.')

    def column(name: str) -> pa.ChunkedArray:
        return _as_arrow(pd.Series([record.get(name) for record in records], dtype=object))

    names = list(dict.fromkeys(chain.from_iterable(records)))
    head = records[:SAMPLE_ROWS]
    dated = [name for name in names if _are_dates((r.get(name) for r in head), written=True)]
    return Table(names, by_column(column), dated=dated)


def _are_dates(cells: Iterable[object], written: bool = False) -> bool:
    """Goes by the first cells. JSON has no type for dates, which are `written` as ISO text."""
    filled = [c for c in islice(cells, SAMPLE_ROWS) if c is not None and str(c) not in ("", "nan")]
    return bool(filled) and all(
        isinstance(cell, date) or (written and ISO_DATE.fullmatch(str(cell))) for cell in filled
    )


def _nesting(text: pa.Buffer) -> int:
    """How deep the brackets go, those inside strings too."""
    brackets = np.frombuffer(text.to_pybytes().translate(None, NOT_BRACKETS), np.uint8)
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))


def _frame_table(frame: pd.DataFrame) -> Table:
    levels = frame.index.levels if isinstance(frame.index, pd.MultiIndex) else [frame.index]
    if any(
        level.dtype.kind == "M" if level.name is None else level.name not in frame.columns
        for level in levels
    ):
        frame = frame.reset_index()
    names = [str(name) for name in frame.columns]

    def column(name: str) -> pa.ChunkedArray:
        if names.count(name) > 1:
            raise DataError(f"Two columns are named {name!r}; rename one.")
        return _as_arrow(frame.iloc[:, names.index(name)])

    dated = [
        str(name)
        for name, cells in frame.iloc[:SAMPLE_ROWS].items()
        if cells.dtype.kind == "M" or (cells.dtype == object and _are_dates(cells))
    ]
    return Table(names, by_column(column), dated=dated)


def _as_arrow(series: "pd.Series[Any]") -> pa.ChunkedArray:
    is_plain_float = isinstance(series.dtype, np.dtype) and series.dtype.kind == "f"
    try:
        # A float NaN stays a NaN: in weights it is an error, and not a gap.
        values = pa.array(series, from_pandas=not is_plain_float)
    except (pa.ArrowException, OverflowError):  # mixed, such as 7 and "A7"
        values = pa.array(series.astype(object).map(id_text, na_action="ignore"), pa.string())
    return values if isinstance(values, pa.ChunkedArray) else pa.chunked_array([values])


def _matrix_table(matrix: Any) -> Table:
    if matrix.ndim != 2:
        raise DataError(f"The matrix has the shape {matrix.shape}; pass one of users x items.")
    entries = matrix.tocoo()
    if not np.isfinite(entries.data).all():
        raise DataError("The matrix holds NaN or infinity; remove those entries or set them to 0.")
    stored = entries.data != 0
    cells = {
        "user": entries.row.astype(np.int64),
        "item": entries.col.astype(np.int64),
        "value": entries.data.astype(np.float64),
    }
    table = pa.table({name: values[stored] for name, values in cells.items()})
    guesses = {"quantity": "value", "rating": "value"}
    return Table(table.column_names, by_column(table.column), True, guesses)


def _is_parquet(path: Path) -> bool:
    """By its name, so that a damaged part is not skipped, or else by its first bytes."""
    if re.search(PARQUET_NAME, path.name):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(PARQUET_MAGIC, file.read(5)))


def _parquet_table(path: Path, threads: int) -> Table:
    from pyarrow import dataset as ds

    files = _parts(path) if path.is_dir() else [path]
    path.stat()  # Arrow's own error for a missing file gives no cause
    paths = [str(file) for file in files]
    schema = pa.unify_schemas(
        [_without_dictionaries(ds.dataset(file).schema) for file in paths],
        promote_options="permissive",
    )
    # Folders such as user=007 hold columns too, and are text like any other ID.
    keys = {part.split("=")[0] for part in files[0].relative_to(path).parts[:-1] if "=" in part}
    folders = pa.schema([(key, pa.string()) for key in sorted(keys - set(schema.names))])
    texts = [f.name for f in schema if f.type in (pa.string(), pa.large_string())]
    coded = pa.dictionary(pa.int32(), pa.string())
    data = ds.dataset(
        paths,
        pa.schema([*(f.with_type(coded) if f.name in texts else f for f in schema), *folders]),
        ds.ParquetFileFormat(read_options={"dictionary_columns": texts}),
        partitioning=ds.partitioning(folders, flavor="hive") if folders else None,
        partition_base_dir=str(path),
    )

    def column(name: str) -> pa.ChunkedArray:
        return data.to_table([name], batch_size=1 << 20, use_threads=threads > 1)[name]

    return Table(data.schema.names, by_column(column), dated=dated_fields(schema))


def _parts(folder: Path) -> list[Path]:
    visible = [
        each
        for each in sorted(folder.rglob("*"))
        if not any(part[0] in "._" for part in each.relative_to(folder).parts)
    ]
    root = folder.resolve()
    while "=" in root.name or root.name == "data":  # a part of such a table is no safer to read
        root = root.parent
    for each in (folder, root, *filter(Path.is_dir, visible)):
        for kind, marker in TABLE_FORMATS.items():
            if any(each.glob(marker)):
                raise DataError(
                    f"{each} is a table in the {kind} format, whose files also hold removed "
                    "rows; export it as plain Parquet, or pass it as a data frame."
                )
    if files := [each for each in visible if not each.is_dir() and _is_parquet(each)]:
        return files
    raise DataError(f"The folder {folder} holds no Parquet files; name a file in it.")


def _without_dictionaries(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
    )
