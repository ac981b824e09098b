"""SQLite and PostgreSQL: reading by URL, replacing a table, and keeping passwords."""

import json
import socket
import sqlite3
import threading
import time
import traceback
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from services import PASSWORD, free_port

import recsmith as rs
from recsmith.io import databases
from recsmith.io.lists import read_item_list
from recsmith.runtime.files import locate
from recsmith.runtime.urls import Url


@dataclass
class SQLite:
    file: Path

    @property
    def url(self):
        return f"sqlite:///{self.file}"

    def run(self, sql):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as connection:
            return connection.execute(sql).fetchall()


@pytest.fixture
def sqlite(tmp_path):
    return SQLite(tmp_path / "my shop.db")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shop(database):
    database.run("CREATE TABLE events (customer text, sku text)")
    database.run("INSERT INTO events VALUES ('007', 'NA'), ('7', 'b'), ('7', 'NA'), (NULL, 'b')")
    return database


def pairs(data):
    return sorted(map(tuple, data.to_frame()[["user", "item"]].to_numpy().tolist()))


def store(database, name, frame):
    url = locate(database.url).with_parameters(table=name)
    databases.replace_table(url, pa.Table.from_pandas(frame, preserve_index=False))


SHOP = [("007", "NA"), ("7", "NA"), ("7", "b")]


def test_the_only_table_needs_no_name(shop):
    data = rs.read(shop.url)
    assert pairs(data) == SHOP and data.report.dropped == {"with no user": 1}


def test_several_tables_are_listed_and_named(shop):
    shop.run('CREATE TABLE "My ""Items""; --" (sku text, title text)')
    shop.run("""INSERT INTO "My ""Items""; --" VALUES ('NA', 'Sodium'), ('b', 'Bread')""")
    with pytest.raises(rs.DataError, match=r"several tables \(My .*, events\).*\?table="):
        rs.read(shop.url)
    with pytest.raises(rs.DataError, match="did you mean 'events'"):
        rs.read(f"{shop.url}?table=event")
    with pytest.raises(rs.DataError, match="has no table"):
        rs.read(f"{shop.url}?table=events;DROP TABLE events")
    items = f"{shop.url}?table=" + quote('My "Items"; --')
    data = rs.read(f"{shop.url}?table=EVENTS", items=items)
    assert sorted(data.catalogue.attributes["title"].to_pylist()) == ["Bread", "Sodium"]
    query = urlencode({"query": "SELECT sku FROM events WHERE sku LIKE 'N%' AND 1 + 1 = 2"})
    assert read_item_list(f"{shop.url}?{query}") == ["NA", "NA"]


@pytest.mark.parametrize(
    ("suffix", "sql"),
    [
        ("", "SELECT * FROM events WHERE sku LIKE 'N%'; -- the salt"),
        ("", "WITH e AS (SELECT * FROM events) SELECT * FROM e WHERE sku = 'NA' -- the salt"),
        ("", "SELECT * FROM log WHERE sku = 'NA'"),
        ("?table=events", "WITH e AS (SELECT * FROM log) SELECT * FROM e WHERE sku = 'NA';"),
    ],
)
def test_a_query_runs_in_the_database(shop, suffix, sql):
    assert pairs(rs.read(shop.url + suffix, sql=sql)) == SHOP[:2]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT nothing FROM events",
        "DELETE FROM events RETURNING *",
        "SELECT * FROM events; DROP TABLE events",
        "WITH gone AS (DELETE FROM events RETURNING *) SELECT * FROM gone",
    ],
)
def test_a_bad_query_is_one_sentence_and_changes_nothing(shop, sql):
    with pytest.raises(rs.DataError, match=r"^Cannot read [^\n]*\.$"):
        rs.read(shop.url, sql=sql)
    assert pairs(rs.read(shop.url)) == SHOP


def test_a_function_in_a_query_cannot_write(postgres):
    postgres.run("CREATE SEQUENCE numbers")
    with pytest.raises(rs.DataError, match="read-only"):
        rs.read(postgres.url, sql="SELECT nextval('numbers') AS user, 1 AS item")


def test_a_later_source_is_not_replaced_by_the_first_ones_query(shop):
    shop.run("CREATE TABLE later AS SELECT '007' AS customer, 'b' AS sku")
    data = rs.read(shop.url, sql="SELECT * FROM events")
    for later in (f"{shop.url}?table=later", {"customer": ["007"], "sku": ["b"]}):
        assert ("007", "b") in pairs(rs.fit(rs.Popular, data).update(later).data)


def test_reading_makes_no_database(sqlite):
    with pytest.raises(rs.DataError, match="Cannot connect"):
        rs.read(sqlite.url)
    assert not sqlite.file.exists()


def test_a_database_file_is_pointed_to_its_url(sqlite):
    sqlite.run("CREATE TABLE t (a)")
    with pytest.raises(rs.DataError, match="as sqlite:////"):
        rs.read(sqlite.file)


def test_sqlite_may_change_types_late(sqlite, monkeypatch):
    monkeypatch.setattr("recsmith.io.databases.sqlite.BATCH_ROWS", 2)
    sqlite.run("CREATE TABLE t (user, item, rating, seen)")
    sqlite.run(
        "INSERT INTO t VALUES (1, 7, NULL, '2024-01-01'), (1, 8, NULL, '2024-01-01'), "
        "(9007199254740993, 7, 5, '2024-01-02'), (2, 8, 4, '2024-01-02'), "
        "(2.0, '007', 4.5, '2024-01-03'), (2.0, 7, 1, '2024-01-03')"
    )
    data = rs.read(sqlite.url)
    assert pairs(data) == [("2", "007"), ("2", "7"), ("2", "8"), ("9007199254740993", "7")]
    assert data.report.columns["time"] == "seen"


def test_the_types_of_postgres(postgres):
    postgres.run("""
        CREATE TYPE mood AS ENUM ('view', 'buy'); CREATE SCHEMA shop;
        CREATE TABLE shop.log (user_id uuid, item numeric(38, 10), rating numeric(2, 1),
            happened timestamptz, event mood, code char(5), extra jsonb, tags varchar[],
            paid money, took interval, ip inet, long numeric);
        INSERT INTO shop.log SELECT 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', n * 10, 4.5,
            t::timestamptz, 'buy', 'ab', '{"a": 1}', '{x,y}', 2.5,
            '1 minute', '192.0.2.1', 1e25 + n
        FROM (VALUES (3, '2024-01-01 02:00+02'), (0, '2024-01-01 00:00Z'), (1, 'infinity')) v(n, t)
    """)
    data = rs.read(postgres.url, event_weights="buy=1", min_rating=4)
    user = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    assert pairs(data) == [(user, 0), (user, 30)] and data.report.dropped == {"with no time": 1}
    assert set(data.events.time) == {1704067200} and set(data.events.rating) == {4.5}
    row = databases.read(locate(f"{postgres.url}?table=shop.log")).to_pylist()[0]
    assert [*row.values()][5:] == [
        *("ab", '{"a": 1}', ["x", "y"], 2.5, 60, "192.0.2.1/32", str(10**25 + 3))
    ]


@pytest.fixture
def model(data, tmp_path):
    rs.fit(rs.EASE, data).save(tmp_path / "model")
    return tmp_path / "model"


@pytest.mark.parametrize("name", ["recs", 'a"; DROP TABLE events; --', "Top 10.lists", "select"])
def test_lists_replace_a_table_whose_name_stays_a_name(shop, cli, model, name):
    table = '"' + name.replace('"', '""') + '"'
    for more in (["--k", 5], ["--k", 2], ["--k", 3, "--reasons", 2]):
        asked = ["recommend", model, "--user", "u1", *more, "--json"]
        assert cli(*asked, "--out", shop.url, "--table", name).json["rows"] == more[1]
        stored = shop.run(f'SELECT "user", item, rank FROM {table} ORDER BY rank')
        assert stored == [(row["user"], row["item"], row["rank"]) for row in cli(*asked).json]
    assert len(shop.run("SELECT * FROM events")) == 4


def test_lists_do_not_replace_a_log(shop, cli, model):
    outcome = cli("recommend", model, "--out", shop.url, "--table", "events")
    assert outcome.code == 1 and "may be a log" in outcome.err
    assert "--table" in cli("recommend", model, "--out", shop.url).err
    assert "for a database" in cli("recommend", model, "--out", "a.csv", "--table", "t").err


def test_a_failed_write_leaves_the_old_rows(database, cli, model):
    score = "REAL" if isinstance(database, SQLite) else "float8"
    database.run(
        f'CREATE TABLE recs ("user" TEXT, item TEXT, rank INTEGER CHECK (rank < 3), score {score}, '
        f"fallback {'INTEGER' if isinstance(database, SQLite) else 'boolean'})"
    )
    database.run("INSERT INTO recs (item, rank) VALUES ('old', 1)")
    outcome = cli("recommend", model, "--out", database.url, "--table", "recs")
    assert outcome.code == 1 and outcome.err.endswith("the table is as it was.\n")
    assert database.run("SELECT item FROM recs") == [("old",)]


def test_grants_views_and_open_readers_outlast_a_replacement(postgres):
    postgres.run("""
        CREATE TABLE recs (id serial, item integer, rank smallint, stale text);
        INSERT INTO recs (item, rank) VALUES (1, 1);
        CREATE VIEW ranks AS SELECT rank FROM recs; GRANT SELECT ON recs TO PUBLIC
    """)
    url = locate(f"{postgres.url}?table=public.recs")
    databases.replace_table(url, pa.table({"item": ["7"], "rank": [2]}))
    assert postgres.run("SELECT * FROM recs") == [(2, 7, 2)]
    with postgres.connect() as reader:
        reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert reader.execute("SELECT * FROM ranks").fetchall() == [(2,)]
        databases.replace_table(url, pa.table({"item": ["8"], "rank": [3]}))
        assert reader.execute("SELECT * FROM ranks").fetchall() == [(2,)]
    databases.replace_table(url, pa.table({"item": ["007", "A7"], "rank": [4, 4]}))
    assert postgres.run("SELECT min(item), max(ranks.rank) FROM recs, ranks") == [("007", 4)]
    assert postgres.run("SELECT has_table_privilege('public', 'recs', 'SELECT')") == [(True,)]


def test_a_view_or_a_name_that_would_be_cut_is_not_written(postgres, cli, model):
    postgres.run("CREATE TABLE t AS SELECT 1 AS rank; CREATE VIEW v AS SELECT * FROM t")
    for name, message in (("v", "is a view"), ("t" * 64, "63 bytes")):
        assert message in cli("recommend", model, "--out", postgres.url, "--table", name).err


def drop_connection_once_it_sleeps(postgres):
    sleepers = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    while not postgres.run(f"SELECT pg_terminate_backend(pid) {sleepers}"):
        time.sleep(0.02)


def test_a_lost_connection_gives_no_part_of_the_rows(postgres):
    threading.Thread(target=drop_connection_once_it_sleeps, args=[postgres], daemon=True).start()
    late = "CASE WHEN n = 90000 THEN pg_sleep(20)::text ELSE 'a' END"
    with pytest.raises(rs.DataError, match=r"^Cannot read [^\n]*connection[^\n]*\.$"):
        rs.read(
            postgres.url, sql=f"SELECT n AS user, {late} AS item FROM generate_series(1, 1e5) n"
        )


def test_a_connection_lost_while_writing_leaves_the_old_rows(postgres, cli, model):
    asked = ["recommend", model, "--user", "u1", "--out", postgres.url, "--table", "recs"]
    assert cli(*asked, "--k", 1).code == 0
    postgres.run("""
        CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN PERFORM pg_sleep(20); RETURN NULL; END';
        CREATE TRIGGER stall AFTER INSERT ON recs EXECUTE FUNCTION stall()
    """)
    threading.Thread(target=drop_connection_once_it_sleeps, args=[postgres], daemon=True).start()
    assert cli(*asked).code == 1
    assert postgres.run("SELECT count(*) FROM recs") == [(1,)]


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setattr("recsmith.io.databases.postgres.CONNECT_SECONDS", "1")
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        pytest.raises(rs.DataError, match=r"Cannot connect .*timeout"),
    ):
        rs.read(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/shop")


@given(st.text(st.characters(min_codepoint=32, max_codepoint=255), min_size=1), st.booleans())
def test_any_password_is_found_and_left_out(password, escaped):
    password = f"x{password}".replace("%", "") if not escaped else password
    url = Url.parse(
        f"postgres://analyst:{quote(password, safe='') if escaped else password}@db/a?table=t"
    )
    assert (url.password, str(url)) == (password, "postgres://analyst@db/a?table=t")


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://analyst:hush@word@127.0.0.1:{port}/shop",
        "postgresql+psycopg://analyst:hush%2Fword@127.0.0.1:{port}/shop?sslmode=nonsense",
        "postgres://127.0.0.1:{port}/shop?user=analyst&password=hush&word",
        "postgresql://127.0.0.1:{port}/shop?sslpassword=hush&unknown=1",
        "mysql://analyst:hush@127.0.0.1:{port}/shop",
        "postgresql:/analyst:hush@127.0.0.1/shop",
        "host=127.0.0.1 password=hush",
    ],
)
def test_no_error_shows_a_password(form, cli):
    url = form.format(port=free_port())
    with pytest.raises(rs.RecsmithError) as failure:
        rs.read(url)
    assert "hush" not in "".join(traceback.format_exception(failure.value))
    for arguments in (["inspect", url], ["recommend", url], ["models", url]):
        outcome = cli(*arguments)
        assert outcome.code and "hush" not in outcome.out + outcome.err


def test_nothing_written_has_the_password_and_rerun_takes_it_from_the_environment(
    postgres, log, cli, monkeypatch, tmp_path
):
    store(postgres, "events", log)
    store(postgres, "items", log[["item"]].drop_duplicates().assign(title="Thing"))
    store(postgres, "theirs", log[["user", "item"]].head(50).assign(rank=1))
    events, items, theirs = (f"{postgres.url}?table={n}" for n in ("events", "items", "theirs"))
    search = ["--models", "popular", "--trials", 1, "--folds", 1, "--lists", theirs]
    outcomes = [
        cli("inspect", events, "--items", items),
        cli("compare", events, "--items", items, *search, "--out", "run", "--json"),
        cli("update", "run/model", events, "--items", items, "--out", "next"),
        cli("recommend", "next", "--allow", items, "--out", postgres.url, "--table", "recs"),
        cli("inspect", events, items),
        cli("rerun", "run"),
    ]
    assert [each.code for each in outcomes] == [0, 0, 0, 0, 2, 1], outcomes
    assert "PGPASSWORD" in outcomes[-1].err and "hush" not in repr(outcomes)
    assert not [f for f in tmp_path.rglob("*") if f.is_file() and b"hush" in f.read_bytes()]
    assert "analyst@127.0.0.1" in json.dumps(outcomes[1].json)
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert "is as saved" in cli("rerun", "run").err


@pytest.mark.parametrize(
    ("source", "options", "package"),
    [
        ("postgresql://127.0.0.1:1/shop", {}, "adbc-driver-postgresql"),
        ({"user": [1], "item": [1]}, {"sql": "FROM log"}, "duckdb"),
    ],
)
def test_a_missing_extra_gives_its_command(source, options, package, monkeypatch):
    monkeypatch.setattr("recsmith.runtime.extras.find_spec", lambda name: None)
    with pytest.raises(rs.MissingExtraError, match=f"pip install {package}"):
        rs.read(source, **options)
