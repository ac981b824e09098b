"""Generated logs and models at the edges of their formats, under caps on memory and time.

Run by test_hard_cases.py. It prints each file's name and how reading it ended.
"""

import gzip
import io
import json
import os
import resource
import signal
import tempfile
from pathlib import Path

import numpy as np
import openpyxl
import psutil
import pyarrow as pa
from pyarrow import parquet

import recsmith as rs

ROOM, SECONDS = 2 << 30, 30
ROWS = b"1,a\n1,b\n2,a\n"
CSV = b"user,item\n" + ROWS
MANY = 30_000


def sheet(**cells):
    book = openpyxl.Workbook()
    for row in CSV.decode().split():
        book.active.append(row.split(","))
    for place, value in cells.items():
        book.active[place] = value
    book.save(file := io.BytesIO())
    return file.getvalue()


def table(**columns):
    plain = {"user": [1, 1, 2], "item": ["a", "b", "a"]}
    parquet.write_table(pa.table(plain | columns), file := io.BytesIO())
    return file.getvalue()


def with_column(name, *cells):
    rows = (row + b"," + cell for row, cell in zip(ROWS.split(), cells, strict=True))
    return b"\n".join([b"user,item," + name, *rows])


def lines(*records):
    return "\n".join(map(json.dumps, records)).encode()


FILES = {
    "bomb.csv.gz": lambda: gzip.compress(CSV) + gzip.compress(ROWS * 2**20) * 400,
    "one-line.csv": lambda: b"x" * 20_000_000,
    "long-cell.csv": lambda: CSV + b"3," + b"x" * 10_000_000 + b"\n",
    "long-ragged.csv": lambda: CSV + b"3," + b"x" * 200_000 + b",\n",
    "wide.csv": lambda: b"user,item" + b",c" * MANY + b"\n" + ROWS,
    "wide-rows.csv": lambda: (b"1," * MANY + b"1\n") * 50,
    "blank.csv": lambda: b"\n" * 5_000_000 + CSV,
    "quotes.csv": lambda: CSV + b'"' * 3_000_001,
    "spaces.csv": lambda: CSV + b'3, "c"\n' + b"4," + b" " * 1_000_000 + b"d\n",
    "digits.csv": lambda: with_column(b"rating", b"5", b"4", b"1" * 100_000 + b"x"),
    "far-times.csv": lambda: with_column(b"time", b"1e308", b"-1e308", b"0"),
    "far-dates.csv": lambda: with_column(b"date", b"0001-01-01", b"9999-12-31", b"31/12/0000"),
    "long-date.csv": lambda: with_column(b"date", b"2024-01-01", b"2024-01-02", b"2024 " * 40_000),
    "far-ratings.csv": lambda: with_column(b"rating", b"1e308", b"-1e308", b"5"),
    "deep.jsonl": lambda: b'{"user": 1, "item": ' + b"[" * 200_000 + b"]" * 200_000 + b"}",
    "deep.json": lambda: b"[" * 200_000,
    "scalars.json": lambda: b"[1, null, [2], {}]",
    "many-keys.jsonl": lambda: lines(*({"user": n, "item": n, f"k{n}": n} for n in range(MANY))),
    "nested.jsonl": lambda: lines({"user": {"a": [1]}, "item": [1, 2]}),
    "huge-number.jsonl": lambda: lines(*({"user": 10**30 + n, "item": 1} for n in range(3))),
    "surrogate.jsonl": lambda: lines({"user": "\ud800", "item": 1}, {"user": 1, "item": 1}),
    "far-cell.xlsx": lambda: sheet(XFD1048576="x"),
    "far-column.xlsx": lambda: sheet(XFD2="x"),
    "lists.parquet": lambda: table(item=[[1], [2], []]),
    "bytes.parquet": lambda: table(user=[b"\xff", b"\xff", b"\xfe"]),
    "nulls.parquet": lambda: table(item=pa.nulls(3)),
    "list-times.parquet": lambda: table(time=[[1], [2], [3]]),
    "far-times.parquet": lambda: table(time=np.array([2**63 - 1, 0, -(2**62)], "datetime64[ms]")),
}


def largest_array(model):
    return max(model.glob("arrays-*/*.npy"), key=lambda path: path.stat().st_size)


def manifest_of(text):
    return lambda model: (model / "model.json").write_text(text)


def array_as(make):
    def damage(model):
        (path := largest_array(model)).unlink()
        make(path)

    return damage


def endless_array(path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**9, 10**9)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)


DAMAGE = {
    "deep-manifest": manifest_of("[" * 200_000),
    "list-manifest": manifest_of("[]"),
    "long-number": manifest_of('{"format": ' + "9" * 1_000_000 + "}"),
    "null-format": manifest_of('{"format": null}'),
    "endless-array": array_as(endless_array),
    "empty-array": array_as(Path.touch),
    "folder-array": array_as(Path.mkdir),
    "pipe-array": array_as(os.mkfifo),
    "looping-array": array_as(lambda path: path.symlink_to(path)),
}


def read(path):
    """As `inspect` and `fit` meet the file."""
    data = rs.read(path)
    rs.inspect(data)
    return rs.fit(rs.Popular, data)


def ending(open_, path):
    limit = psutil.Process().memory_info().vms + ROOM
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    signal.alarm(SECONDS)
    try:
        (recommender := open_(path)).recommend()
    except rs.RecsmithError as error:
        return f"refused: {error!s:.150}"
    except BaseException as error:
        return f"FAILED: {error!r:.150}"
    return f"read {len(recommender.users)} users and {len(recommender.items)} items"


def report(open_, path):
    if (child := os.fork()) == 0:
        os.write(1, f"{path.name} {ending(open_, path)}\n".encode(errors="replace"))
        os._exit(0)
    if status := os.waitpid(child, 0)[1]:
        print(path.name, "FAILED: it ended with", os.waitstatus_to_exitcode(status), flush=True)


if __name__ == "__main__":
    (fitted := rs.fit(rs.Popular, {"user": [1], "item": [1]})).recommend()
    with tempfile.TemporaryDirectory() as folder:
        for name, content in FILES.items():
            (path := Path(folder, name)).write_bytes(content())
            report(read, path)
        for name, damage in DAMAGE.items():
            fitted.save(path := Path(folder, name))
            damage(path)
            report(rs.load, path)
