"""Reading a log from PostgreSQL: `rs.read` beside `pandas.read_sql`, in time and peak memory.

    python benchmarks/databases.py [ROWS] [REPEATS]

Starts a server of its own on loopback, and fills it with 10M generated rows by default. Each read
has a fresh process. Imports are left out of the time, and are part of the peak. pandas only makes
a frame, while recsmith also encodes the IDs and checks the rows.
"""

import json
import resource
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from services import running_postgres

FILL = """
CREATE TABLE {name} AS SELECT {user} AS user_id, {item} AS item_id,
    timestamptz '2024-01-01' + n * interval '1 second' AS time
FROM generate_series(1, {rows}) n
"""
USER, ITEM = "(random() * {rows} / 50)::int", "(random() ^ 3 * 50000)::int"
TABLES = {"integer_ids": (USER, ITEM), "text_ids": (f"'C' || {USER}", f"'SKU-' || {ITEM}")}


def with_recsmith(url):
    import adbc_driver_postgresql.dbapi  # noqa: F401

    import recsmith as rs

    rs.read({"user": [1], "item": [1]})
    return lambda table: rs.read(f"{url}?table={table}")


def with_pandas(url):
    import pandas as pd
    import sqlalchemy

    engine = sqlalchemy.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    return lambda table: pd.read_sql(f"SELECT * FROM {table}", engine)


READERS = {"recsmith": with_recsmith, "pandas": with_pandas}


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(reader, url, table):
    read = READERS[reader](url)
    before, started = peak_megabytes(), time.perf_counter()
    rows = len(read(table))
    seconds = time.perf_counter() - started
    print(json.dumps([seconds, peak_megabytes(), before, rows]))


def main(rows=10_000_000, repeats=3):
    with running_postgres() as server:
        for name, (user, item) in TABLES.items():
            ids = {"user": user.format(rows=rows), "item": item}
            server.run(FILL.format(name=name, rows=rows, **ids))
            server.run(f"VACUUM ANALYZE {name}")
            best = {}
            for reader in READERS:
                command = [sys.executable, __file__, "--measure", reader, server.url, name]
                runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
                seconds, peak, before, found = best[reader] = min(runs)
                assert found == rows
                memory = f"{peak:,.0f} MB, of which {before:,.0f} before reading"
                print(f"{name}, {rows:,} rows, {reader}: {seconds:.2f} s, {memory}")
            ours, theirs = best.values()
            speed, share = theirs[0] / ours[0], ours[1] / theirs[1]
            print(f"  {speed:.1f}x as fast, in {share:.0%} of the memory")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        measure(*sys.argv[2:])
    else:
        main(*map(int, sys.argv[1:]))
