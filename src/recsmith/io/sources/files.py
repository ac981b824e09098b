"""One file: delimited text, a sheet or JSON."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import chain
from pathlib import Path, PurePath

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.data.ids import id_text
from recsmith.errors import DataError
from recsmith.io.delimited import SAMPLE_BYTES, delimited_table
from recsmith.io.sources.frames import are_dates, as_arrow, with_written_dates
from recsmith.io.table import SAMPLE_ROWS, Header, Table, by_column, find_layout
from recsmith.runtime.executor import Executor
from recsmith.runtime.files import is_remote

SHEETS = {".xlsx", ".xlsm", ".xls", ".ods"}
JSON_LINES = {".jsonl", ".ndjson", ".json"}
CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
SQLITE_MAGIC = b"SQLite format 3\0"
MAX_KEYS = 500
MAX_NESTING = 500  # far deeper, Arrow's reader crashes before version 27
NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


def file_table(path: Path, header: Header, hints: Collection[str], threads: int) -> Table:
    suffixes = {suffix.lower() for suffix in PurePath(path.name).suffixes[-2:]}
    if path.suffix.lower() in SHEETS:
        return _sheet_table(path, header, hints)
    text = _utf8(_content(path), threads)
    if suffixes & JSON_LINES and ".csv" not in suffixes:
        return _json_table(text, threads)
    return delimited_table(text, header, hints, threads)


def _content(path: Path) -> pa.Buffer:
    if is_remote(path) or not path.is_file():  # a pipe; a missing file raises the usual error
        raw = pa.py_buffer(path.read_bytes())
    else:
        raw = pa.memory_map(str(path)).read_buffer()
    if raw[: len(SQLITE_MAGIC)].to_pybytes() == SQLITE_MAGIC:
        local = path.name if is_remote(path) else path
        raise DataError(f"{path} is a SQLite database; read it from disk, as sqlite:///{local}.")
    codec = CODECS.get(path.suffix.lower())
    return pa.py_buffer(pa.input_stream(raw, codec).read()) if codec else raw


def _utf8(raw: pa.Buffer, threads: int) -> pa.Buffer:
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

    dated = [name for at, name in enumerate(layout.names) if are_dates(row[at] for row in rows)]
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
            return with_written_dates(read_json(pa.BufferReader(text), options))
    lines = text.to_pybytes()
    # Newlines are kept, so that an error names the right line.
    as_array = b"[%b]" % re.sub(rb"}(?=[ \t\r]*\n\s*{)", b"},", lines)
    records = json.loads(lines if lines.lstrip()[:1] == b"[" else as_array)
    if not all(isinstance(record, dict) for record in records):
        raise DataError('Each JSON record must be an object, as {"user": 1, "item": 2}.')

    def column(name: str) -> pa.ChunkedArray:
        return as_arrow(pd.Series([record.get(name) for record in records], dtype=object))

    names = list(dict.fromkeys(chain.from_iterable(records)))
    head = records[:SAMPLE_ROWS]
    dated = [name for name in names if are_dates((r.get(name) for r in head), written=True)]
    return Table(names, by_column(column), dated=dated)


def _nesting(text: pa.Buffer) -> int:
    """How deep the brackets go, those inside strings too."""
    brackets = np.frombuffer(text.to_pybytes().translate(None, NOT_BRACKETS), np.uint8)
    return int(np.where(np.isin(brackets, list(b"[{")), 1, -1).cumsum().max(initial=0))
