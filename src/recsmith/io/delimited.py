"""CSV and its relatives. A sample gives the delimiter and the header, and Arrow parses the rest.

No type is inferred, since that would merge 007 with 7, and every row is accounted for.
"""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from recsmith.arrays import Array
from recsmith.errors import DataError
from recsmith.io.columns import is_usual, plain
from recsmith.io.table import (
    MAX_TITLE_ROWS,
    RUN_ROWS,
    RUNS,
    SAMPLE_ROWS,
    Columns,
    Header,
    Layout,
    Table,
    Types,
    are_lists,
    find_layout,
    named_header,
)
from recsmith.runtime.executor import Executor

# Stands in for MovieLens's "::", since parsers split on one character.
UNIT_SEPARATOR = "\x1f"
# Where two fit equally, the earlier wins: commas and spaces also occur inside cells.
DELIMITERS = ("\t", UNIT_SEPARATOR, ";", "|", ",", " ")
SAMPLE_BYTES = 1 << 18
BLOCK_BYTES = 1 << 22
SCAN_BYTES = 1 << 19  # stays in the CPU's cache
MAX_RAGGED_ROW = 1 << 17


def delimited_table(text: pa.Buffer, header: Header, hints: Collection[str], threads: int) -> Table:
    """`text` is UTF-8."""
    text = _with_doubled_quotes(text, threads)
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
    rows, ends = _sample_rows(sample, delimiter)
    layout = find_layout(rows, header, hints)
    body = text[sum(map(len, lines[: ends[layout.start - 1]])) if layout.start else 0 :]
    if delimiter == UNIT_SEPARATOR:
        body = pa.py_buffer(body.to_pybytes().replace(b"::", delimiter.encode()))
    # Arrow sees a quote only at a cell's start.
    if any(f'{delimiter} "' in line for line in sample):
        body = pa.py_buffer(re.sub(rf'(?<=[{delimiter}]) +"'.encode(), b'"', body.to_pybytes()))
    if delimiter == " " and any(re.search("^ |  | \r?$", line) for line in sample):  # aligned
        body = pa.py_buffer(re.sub(rb"(?m)^ +| +(?= |\r?$)", b"", body.to_pybytes()))
    load = partial(_load, delimiter=delimiter, layout=layout, threads=threads)
    run_bytes = RUN_ROWS * len(head) // max(len(lines), 1)

    def load_sample() -> Columns:
        with suppress(DataError):  # a run may start inside a quoted cell
            return load(_runs(body, run_bytes), layout.names)
        return load(body, layout.names)

    def load_rows() -> pa.Array:
        rows = csv.reader(io.StringIO(body.to_pybytes().decode(), None), delimiter=delimiter)
        try:
            return pa.array(list(rows), pa.large_list(pa.large_string()))
        except csv.Error as error:
            raise _too_long(csv.field_size_limit()) from error

    whole = partial(load, body)
    return Table(layout.names, whole, False, layout.guesses, sample=load_sample, rows=load_rows)


def _with_doubled_quotes(text: pa.Buffer, threads: int) -> pa.Buffer:
    r"""Databases write a quote inside a cell as \", which no text follows in plain CSV."""
    is_quoted = b'"' in text[:SAMPLE_BYTES].to_pybytes() and _count(text, "\\", threads)
    if not (is_quoted and re.search(rb'[,;|\t]"[^"\n]*\\"[^",;|\t\r\n]', memoryview(text))):
        return text
    escapes = {b'\\"': b'""', b"\\\\": b"\\"}
    return pa.py_buffer(re.sub(rb'\\["\\]', lambda each: escapes[each[0]], text.to_pybytes()))


def _runs(body: pa.Buffer, run_bytes: int) -> pa.Buffer:
    """Whole lines from evenly spaced places."""
    if len(body) <= RUNS * run_bytes:
        return body
    starts = np.linspace(0, len(body) - run_bytes, RUNS).astype(int)
    runs = [body[at : at + run_bytes].to_pybytes() for at in starts]
    end = b"\n" if any(b"\n" in run for run in runs) else b"\r"
    runs = [run[run.find(end) + 1 if at else 0 : run.rfind(end) + 1] for at, run in enumerate(runs)]
    return pa.py_buffer(b"".join(runs))


def _sample_rows(lines: Sequence[str], delimiter: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each ends."""
    if delimiter == UNIT_SEPARATOR:
        lines = [line.replace("::", delimiter) for line in lines]
    if delimiter == " ":
        lines = [line.strip() for line in lines]
    # Python's parser refuses very long cells, whose ends say nothing about the layout.
    reader = csv.reader(
        [line[: csv.field_size_limit() // 2] for line in lines],
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if delimiter == UNIT_SEPARATOR else csv.QUOTE_MINIMAL,
        skipinitialspace=True,
    )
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
    is_used = delimiter in "".join(lines).replace("::", UNIT_SEPARATOR)
    rows = [row for row in _sample_rows(lines, delimiter)[0] if row] if is_used else []
    widths = Counter(len(row) for row in rows if len(row) > 1)
    if not widths:
        return 0, 0, -(delimiter != ",")
    evenness = max(widths.values()) / len(rows)
    header = named_header(rows, hints)
    has_header = header is not None and len(rows[header]) > 1
    if delimiter == " ":  # only where nothing else divides the lines
        if any(is_usual(line) or plain(line) == "id" for line in lines[:MAX_TITLE_ROWS]):
            return 0, 0, -1  # the header of a list, whose items may hold spaces
        are_codes = all(re.search(r"\d", cell) for row in rows for cell in row)
        return (
            0,
            (evenness > 0.9 or (are_codes and are_lists(rows)))
            and all(len(_sample_rows(lines[-1:], d)[0][0]) < 2 for d in DELIMITERS[:-1]),
            -1,
        )
    return has_header, evenness, 0


def _load(
    body: pa.Buffer,
    wanted: Sequence[str],
    types: Types | None = None,
    *,
    delimiter: str,
    layout: Layout,
    threads: int,
) -> Columns:
    if len(body) == 0:
        return Columns.of(pa.schema([(name, pa.string()) for name in wanted]).empty_table())
    quoted = delimiter != UNIT_SEPARATOR and _count(body, '"', threads) > 0
    parse = partial(_parse, delimiter=delimiter, quoted=quoted)
    if types and not quoted and not _has_leading_zeros(body, delimiter, threads):
        with suppress(DataError):  # some cell is not such a number, or some row is ragged
            return Columns.of(parse(body, layout.names, wanted, threads > 1, types)[0])
    table, ragged = parse(body, layout.names, wanted, threads > 1)
    if quoted and _count(body[:-1], "\n", threads) + 1 > len(table) + len(ragged):
        if delimiter == "\t":  # where every line is a whole row, its quotes are only text
            lines, ragged_lines = parse(body, layout.names, wanted, threads > 1, quoted=False)
            if not ragged_lines:
                return Columns.of(lines)
        _check_quotes(body, delimiter, layout.start)
    if not ragged:
        return Columns.of(table)
    if any(len(row.text) > MAX_RAGGED_ROW for row in ragged):
        raise _too_long(MAX_RAGGED_ROW)
    if any(row.number is None for row in ragged):  # Arrow numbers rows only without threads
        table, ragged = parse(body, layout.names, wanted)
    n_rows = len(table) + len(ragged)
    regular = np.delete(np.arange(1, n_rows + 1), [row.number - 1 for row in ragged])
    tables, numbers = zip((table, regular), *_mended(ragged, parse, layout, wanted), strict=True)
    table = pa.concat_tables(tables).take(np.argsort(np.concatenate(numbers), kind="stable"))
    return Columns.of(table, {"with more cells than there are columns": n_rows - len(table)})


def _mended(
    ragged: list[Any], parse: Any, layout: Layout, wanted: Sequence[str]
) -> Iterator[tuple[pa.Table, Array]]:
    """Rows that only lack their last cells or have empty ones too many, and their numbers."""
    by_width = defaultdict(list)
    for row in ragged:
        by_width[row.actual_columns].append(row)
    for width, rows in by_width.items():
        extra = [f" {at}" for at in range(len(layout.names), width)]  # no name starts with a space
        text = pa.py_buffer("\n".join(row.text for row in rows).encode() + b"\n")
        table, _ = parse(text, [*layout.names[:width], *extra], [*wanted, *extra])
        whole = np.ones(len(rows), bool)
        for name in extra:
            whole &= np.asarray(pc.equal(pc.utf8_trim_whitespace(table[name]), ""))
        cells = pa.table({name: table[name].fill_null("") for name in wanted})
        yield cells.filter(whole), np.array([row.number for row in rows])[whole]


def _parse(
    text: pa.Buffer,
    names: list[str],
    wanted: Sequence[str],
    threaded: bool = False,
    types: Types | None = None,
    *,
    delimiter: str,
    quoted: bool,
) -> tuple[pa.Table, list[Any]]:
    """The rows that have a cell for each name, and the others. With `types` there may be none."""
    ragged: list[Any] = []

    def set_aside(row: Any) -> str:
        ragged.append(row)
        return "error" if types else "skip"

    try:
        table = arrow_csv.read_csv(
            text,
            arrow_csv.ReadOptions(use_threads=threaded, block_size=BLOCK_BYTES, column_names=names),
            arrow_csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types={**dict.fromkeys(wanted, pa.string()), **(types or {})},
                null_values=[],
                include_columns=wanted,
                include_missing_columns=True,
            ),
        )
    except pa.ArrowInvalid as error:  # with all cells as text, a row's length is the one cause
        raise _too_long(BLOCK_BYTES) from error
    return table, ragged


def _too_long(limit: int) -> DataError:
    return DataError(
        f"A row is longer than {limit >> 10:,} KB; look for an unclosed quote, or use Parquet."
    )


def _has_leading_zeros(text: pa.Buffer, delimiter: str, threads: int) -> bool:
    """Whether some number is written as 007 or 0x7, which as an integer would be the ID 7."""
    codes = np.frombuffer(text, np.uint8)

    def found(start: int, stop: int) -> bool:
        block = np.insert(codes[start : stop + 1], 0, codes[start - 1] if start else 0)
        before, at, after = block[:-2], block[1:-1], block[2:]
        is_first = (at == ord("0")) & ((before < ord(".")) | (before == ord(delimiter)))
        return bool((is_first & (after >= ord("0")) & (after != ord(delimiter))).any())

    return any(Executor(threads).map(found, len(codes), SCAN_BYTES))


def _count(text: pa.Buffer, character: str, threads: int) -> int:
    codes = np.frombuffer(text, np.uint8)

    def count(start: int, stop: int) -> int:
        return int(np.count_nonzero(codes[start:stop] == ord(character)))

    return sum(Executor(threads).map(count, len(codes), BLOCK_BYTES))


def _check_quotes(body: pa.Buffer, delimiter: str, lines_above: int) -> None:
    """Some cell spans lines. Make sure that it is meant, and no stray quote swallowed rows."""
    ends = rf"{delimiter}\r\n"
    cell = rf""""[^"]*+(?:""[^"]*+)*+"|(?!")[^{ends}]*+"""
    sound = re.match(rf"(?:(?:{cell})(?:[{ends}]|\Z))*+".encode(), memoryview(body))
    if sound and sound.end() < len(body):
        line = lines_above + len(body[: sound.end() + 1].to_pybytes().splitlines())
        raise DataError(
            f"A quote on line {line} is not closed where its cell ends; "
            'close it, or write a quote inside a cell as "".'
        )
