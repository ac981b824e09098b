"""CSV and its relatives. Every cell is read as text, and every row is accounted for."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from recsmith.errors import DataError
from recsmith.io.columns import is_usual, plain
from recsmith.io.layout import (
    MAX_TITLE_ROWS,
    SAMPLE_ROWS,
    Header,
    Layout,
    find_layout,
    named_header,
)
from recsmith.io.numeric_text import numeric_table
from recsmith.io.table import Columns, Table
from recsmith.runtime.threads import in_blocks, thread_count

# Stands in for MovieLens's "::", since parsers split on one character.
UNIT_SEPARATOR = "\x1f"
# Where two fit equally, the earlier wins: commas and spaces also occur inside cells.
DELIMITERS = ("\t", UNIT_SEPARATOR, ";", "|", ",", " ")
SAMPLE_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22


def delimited_table(text: pa.Buffer, header: Header, hints: Collection[str]) -> Table:
    """`text` is UTF-8."""
    head = text[:SAMPLE_BYTES].to_pybytes()
    if b"\0" in head:
        raise DataError("The file is not text; save it as CSV, Parquet, xlsx or JSON Lines.")
    lines = head.splitlines(keepends=True)[: -1 if len(head) < len(text) else None]
    if len(head) < len(text) and not any(map(bytes.strip, lines)):
        raise DataError(
            f"No row ends in the first {SAMPLE_BYTES >> 10} KB of the file; check its line ends."
        )
    sample = [line.decode() for line in lines[: 2 * SAMPLE_ROWS]]
    delimiter = max(DELIMITERS, key=partial(_fit, sample, hints))
    rows, ends = _parse(sample, delimiter)
    layout = find_layout(rows, header, hints)
    body = text[sum(map(len, lines[: ends[layout.start - 1]])) if layout.start else 0 :]
    if delimiter == UNIT_SEPARATOR:
        body = pa.py_buffer(body.to_pybytes().replace(b"::", delimiter.encode()))
    # Arrow sees a quote only at a cell's start.
    if any(f'{delimiter} "' in line for line in sample):
        body = pa.py_buffer(re.sub(rf'(?<=[{delimiter}]) +"'.encode(), b'"', body.to_pybytes()))
    return Table(layout.names, partial(_load, body, delimiter, layout), False, layout.guesses)


def _reader(lines: "Sequence[str] | io.TextIOBase", delimiter: str, strict: bool = False) -> Any:
    quoting: Any = csv.QUOTE_NONE if delimiter == UNIT_SEPARATOR else csv.QUOTE_MINIMAL
    spaced = delimiter != " "
    return csv.reader(
        lines, delimiter=delimiter, quoting=quoting, skipinitialspace=spaced, strict=strict
    )


def _parse(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    if delimiter == UNIT_SEPARATOR:
        lines = [line.replace("::", delimiter) for line in lines]
    # Python's parser refuses very long cells, whose ends say nothing about the layout.
    reader = _reader([line[: csv.field_size_limit() // 2] for line in lines], delimiter)
    rows, ends = [], []
    try:
        for row in islice(reader, SAMPLE_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
    except csv.Error:  # an unclosed quote, which loading names if this is the right delimiter
        pass
    return rows, ends


def _fit(lines: Sequence[str], hints: Collection[str], delimiter: str) -> tuple[float, ...]:
    """How well a delimiter explains the lines: by a header of known names, then by even rows."""
    rows = [row for row in _parse(lines, delimiter)[0] if row]
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, -(delimiter != ",")
    evenness = max(widths.values()) / len(rows)
    header = named_header(rows, hints)
    has_header = header is not None and len(rows[header]) > 1
    if delimiter == " ":  # only where nothing else divides the lines
        if any(is_usual(line) or plain(line) == "id" for line in lines[:MAX_TITLE_ROWS]):
            return 0, 0, -1  # the header of a list, whose items may hold spaces
        return (
            0,
            evenness > 0.9 and all(len(_parse(lines[-1:], d)[0][0]) < 2 for d in DELIMITERS[:-1]),
            -1,
        )
    return has_header, evenness, 0


def _load(
    body: pa.Buffer,
    delimiter: str,
    layout: Layout,
    wanted: Sequence[str],
    numeric: Collection[str] = (),
) -> Columns:
    if (parsed := numeric_table(body, delimiter, layout.names, wanted, numeric)) is not None:
        return Columns.of(parsed)
    schema = pa.schema([(name, pa.string()) for name in wanted])
    if len(body) == 0:
        return Columns.of(schema.empty_table())
    quoted = delimiter != UNIT_SEPARATOR and _count(body, '"') > 0
    read = partial(_read_csv, body, delimiter, quoted, layout.names, schema)
    table, ragged = read(thread_count() > 1)
    if quoted and _count(body[:-1], "\n") + 1 > len(table) + len(ragged):
        _check_quotes(body, delimiter, layout)
    if any(len(row.text) > csv.field_size_limit() for row in ragged):
        raise DataError(_too_long(csv.field_size_limit()))
    if any(row.number is None for row in ragged):  # Arrow numbers rows only without threads
        table, ragged = read(False)
    # Writers often leave out empty cells at the end of a row, or add some.
    width, places = len(layout.names), [layout.names.index(name) for name in wanted]
    rows = [row + [""] * width for row in _reader([row.text for row in ragged], delimiter)]
    whole = [at for at, row in enumerate(rows) if not "".join(row[width:]).strip()]
    if whole:
        mended = pa.table([[rows[n][at] for n in whole] for at in places], schema=schema)
        skipped = np.array([row.number - 1 for row in ragged])
        numbers = np.append(np.delete(np.arange(len(table) + len(ragged)), skipped), skipped[whole])
        table = pa.concat_tables([table, mended]).take(np.argsort(numbers, kind="stable"))
    return Columns.of(table, {"with more cells than there are columns": len(ragged) - len(whole)})


def _read_csv(
    body: pa.Buffer,
    delimiter: str,
    quoted: bool,
    names: list[str],
    schema: pa.Schema,
    threaded: bool,
) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each name, and the others."""
    ragged: list[Any] = []
    try:
        table = arrow_csv.read_csv(
            body,
            arrow_csv.ReadOptions(use_threads=threaded, block_size=BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=lambda row: ragged.append(row) or "skip",  # type: ignore[func-returns-value]
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False, column_types=schema, include_columns=schema.names
            ),
        )
    except pa.ArrowInvalid as error:  # with all cells as text, a row's length is the one cause
        raise DataError(_too_long(BLOCK_BYTES)) from error
    return table, ragged


def _too_long(limit: int) -> str:
    return f"A row is longer than {limit >> 10:,} KB; look for an unclosed quote, or use Parquet."


def _count(text: pa.Buffer, character: str) -> int:
    codes = np.frombuffer(text, np.uint8)
    return sum(
        in_blocks(
            lambda a, b: int(np.count_nonzero(codes[a:b] == ord(character))),
            len(codes),
            BLOCK_BYTES,
        )
    )


def _check_quotes(body: pa.Buffer, delimiter: str, layout: Layout) -> None:
    """Some cell spans lines. Make sure that it is meant, and no stray quote swallowed rows."""
    lines = io.TextIOWrapper(pa.BufferReader(body), "utf-8", newline="")
    reader, line = _reader(lines, delimiter, strict=True), 0
    try:
        for _ in reader:
            line = reader.line_num
    except csv.Error:
        raise DataError(
            f"A quote on line {layout.start + line + 1} is not closed where its cell ends; "
            'close it, or write a quote inside a cell as "".'
        ) from None
