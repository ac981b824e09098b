"""Files as people save them give the same events as a clean one, or a message."""

import gzip
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from samples import events_of, pairs_of, random_log

import recsmith as rs
from recsmith.cli.inputs import named_files
from recsmith.data import ids
from recsmith.io import delimited
from recsmith.io.lists import read_item_list
from recsmith.runtime import executor

CLEAN = pd.DataFrame(
    {
        "user": ["17850", "17850", "12", "12", "3", "3"],
        "item": ["85123A", "Café", "007", "7", "NA", "85123A"],
        "rating": [4.5, 5, 4, 2, 3.5, 4],
        "time": pd.to_datetime(
            [
                "2024-01-02 08:30",
                "2024-03-25 17:05",
                "2024-12-01 00:00",
                "2024-02-03 09:00",
                "2024-05-06 13:00",
                "2024-07-08 12:00",
            ]
        ),
    }
)
TEXT = CLEAN.to_csv(index=False)
BODY = TEXT.split("\n", 1)[1]
SECONDS = CLEAN["time"].dt.as_unit("s").astype(int)


def csv_with(**columns):
    return CLEAN.assign(**columns).to_csv(index=False)


def dated(form):
    return csv_with(time=CLEAN["time"].dt.strftime(form))


SPELLINGS = {
    "clean": TEXT,
    **{f"delimiter {d!r}": TEXT.replace(",", d) for d in (";", "\t", "|", "::", ", ")},
    **{f"no header, {d!r}": BODY.replace(",", d) for d in (",", ";", "\t", "::")},
    "spaces": csv_with(time=SECONDS).replace(",", " "),
    "title rows": "Sales export\nMade on 3 May, by the shop\n\n" + TEXT,
    "padded title rows": "Sales export,,,\n,,,\n" + TEXT,
    "excel's sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "other names": " Customer ID ,STOCK_CODE,Stars,InvoiceDate\n" + BODY,
    "recbole": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
    + BODY.replace(",", "\t"),
    "blank rows": "\n" + TEXT.replace("\n12,", "\n\n,,,\n12,") + "\n\n",
    "header again": TEXT.replace("\n3,NA", "\nuser,item,rating,time\n3,NA"),
    "footer": TEXT + "Total: 6 rows\n",
    "quotes": CLEAN.to_csv(index=False, quoting=1),
    "quotes after spaces": CLEAN.to_csv(index=False, quoting=1).replace('","', '", "'),
    "cells with line breaks": csv_with(note='a "b",\nc'),
    "trailing delimiters": TEXT.replace("\n", ",\n"),
    "trailing delimiters in the rows": "user,item,rating,time\n" + BODY.replace("\n", ",\n"),
    "last cells left out": "user,item,rating,time,note\n"
    + BODY.replace("08:30:00", "08:30:00,gift"),
    "index column": CLEAN.to_csv(),
    "empty column": csv_with(quantity=""),
    "full-width digits": TEXT.replace("4.5", "\uff14.\uff15"),
    "spaced thousands": csv_with(time=SECONDS.map("{:,}".format).str.replace(",", "\xa0")),
    "crlf": TEXT.replace("\n", "\r\n"),
    "cr": TEXT.replace("\n", "\r"),
    "no last newline": TEXT.rstrip(),
    **{code: TEXT.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")},
    "decimal commas": CLEAN.to_csv(index=False, sep=";", decimal=","),
    "decimal commas, no header": CLEAN.to_csv(index=False, sep=";", decimal=",", header=False),
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "float ids": csv_with(user=CLEAN["user"] + ".0"),
    "some float ids": TEXT.replace("17850,C", "17850.0,C"),
    **{f"unix x {n}": csv_with(time=SECONDS * n) for n in (1, 1000, 10**6, 10**9)},
    "spreadsheet days": csv_with(time=SECONDS / 86_400 + 25_569),
    "zones": csv_with(time=CLEAN["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")),
    **{
        form: dated(form)
        for form in (
            "%Y-%m-%dT%H:%M:%SZ",
            "%d/%m/%Y %H:%M",
            "%m/%d/%Y %I:%M %p",
            "%d.%m.%y %H:%M",
            "%d-%m-%Y %H:%M:%S",
            "%Y/%m/%d %H:%M",
            "%d %b %Y %H:%M",
            "%B %d, %Y %H:%M",
            "%d-%b-%y %H:%M",
            "%Y%m%d%H%M%S",
            "%Y-%m-%d %H:%M:%S UTC",
        )
    },
}


@pytest.fixture
def read_text(tmp_path):
    def read(content, name="log.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return rs.read(tmp_path / name, **options)

    return read


def assert_is_clean(data):
    liked = CLEAN["rating"] > 3
    assert events_of(data) == sorted(
        zip(CLEAN["user"][liked], CLEAN["item"][liked], SECONDS[liked] * 1.0, strict=True), key=str
    )
    assert data.report.rows == len(data) + sum(data.report.dropped.values())


@pytest.mark.parametrize("content", SPELLINGS.values(), ids=SPELLINGS)
def test_spellings(content, read_text):
    assert_is_clean(read_text(content))


def write_parts(path):
    for user, rows in CLEAN.groupby("user"):
        (path / f"user={user}").mkdir(parents=True)
        rows.drop(columns="user").to_parquet(path / f"user={user}" / "part [1].parquet")
    (path / "_SUCCESS").touch()


def write_sheets(path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["an export"]}).to_excel(book, sheet_name="notes", index=False)
        for name, rows in (("first", CLEAN[:4]), ("second", CLEAN[4:])):
            rows.astype({"user": int}).to_excel(book, sheet_name=name, index=False, startrow=2)


RECORDS = CLEAN.assign(time=SECONDS, user=[17850, "17850", 12, 12, 3, 3]).to_dict("records")
WRITERS = {
    "log [2024].csv": lambda path: path.write_bytes(TEXT.encode()),
    "log.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT.encode("utf-16"))),
    "log [1].parquet": CLEAN.to_parquet,
    "parts": write_parts,
    "log.xlsx": write_sheets,
    "log.jsonl": lambda path: CLEAN.to_json(path, orient="records", lines=True, date_format="iso"),
    "mixed.jsonl": lambda path: path.write_text("\n\n".join(map(json.dumps, RECORDS))),
    "log.json": lambda path: path.write_text(json.dumps(RECORDS)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_formats(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_is_clean(rs.read(tmp_path / name))


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame.astype({"item": "category", "user": int}),
        lambda frame: frame.astype({"user": float}),
        lambda frame: frame.assign(user=[17850, "17850", 12.0, 12, 3, "3"]),
        lambda frame: frame.set_index(["user", "item"]),
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"item": pl.Categorical}),
    ],
)
def test_frames(convert):
    assert_is_clean(rs.read(convert(CLEAN)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("user,item\n", "No rows"),
        (b"\x89PNG\0\0\1", "not text"),
        ("who,what\nann,tea\n", "--user-col"),
        ("user_id,customer_id,item\n1,2,3\n", "'user_id' or 'customer_id'.*--user-col"),
        ("user,item,date\n1,2,01/02/2024\n1,3,03/04/2024\n", "--day-first or --month-first"),
        ("user,item,date\n1,2,13/02/2024\n1,3,02/13/2024\n", "--day-first or --month-first"),
        ("user,item,time\n1,2,soon\n1,3,later\n", "not a time, such as 'soon'"),
        ("user,item,time\n1,2,08:30\n1,3,09:15\n", "without dates"),
        ("user,item,rating\n1,2,1\n1,3,2\n", "--min-rating"),
        ("user,item\n1.23457E+11,2\n", "spreadsheet has rounded"),
        ('user,item,note\n1,2,"12 inch\n1,3,x\n2,3,y\n', "quote on line 2"),
        ('user,item,note\n1,2,ok\n1,4,"big\n1,3,x\n2,3,"small\n', "quote on line 3"),
        ('Sales\n\nuser,item,note\n1,2,"a\nb"\n1,4,"big\n1,3,x\n', "quote on line 6"),
    ],
)
def test_what_is_unclear_gets_a_message(content, message, read_text):
    with pytest.raises(rs.DataError, match=message):
        read_text(content)


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.jsonl"])
def test_missing_and_broken_files(name, tmp_path, read_text):
    with pytest.raises(rs.DataError, match="No such file"):
        rs.read(tmp_path / name)
    with pytest.raises(rs.DataError):
        read_text(b"\x1f\x8b\0 broken", name)


def test_options_settle_what_is_unclear(read_text):
    dates = "user,item,date\n1,2,01/02/2024\n"
    assert read_text(dates, day_first=True).events.time[0] == pd.Timestamp("2024-02-01").timestamp()
    assert (
        read_text(dates, day_first=False).events.time[0] == pd.Timestamp("2024-01-02").timestamp()
    )
    assert pairs_of(read_text("who,what\nann,tea\n", user_col="WHO", item_col="2")) == {
        ("ann", "tea")
    }
    assert len(read_text("ann,tea\nbob,jam\n", header=False)) == 2
    weights = "user;item;spent\n1;2;1,234\n"
    with pytest.raises(rs.DataError, match="--decimal"):
        read_text(weights, weight_col="spent")
    for mark, value in ((",", 1.234), (".", 1234)):
        assert read_text(weights, weight_col="spent", decimal=mark).events.weight[
            0
        ] == pytest.approx(value)


def test_every_row_is_accounted_for(read_text):
    data = read_text(
        "CustomerID,StockCode,Quantity,InvoiceDate,Country\n"
        '1,a,"1,200",2024-01-01,UK\n,a,1,2024-01-01,UK\n1,,1,2024-01-01,UK\n1,b,-1,2024-01-01,UK\n'
        "1,b,0,2024-01-01,UK\n1,b,,2024-01-01,UK\n1,b,1,,UK\n1,c,1,2024-01-01,France\n1,d,1,2024-01-01,UK,extra\n\n",
        where="country=uk|Ireland",
    )
    assert (data.report.rows, len(data)) == (10, 2)
    assert data.report.dropped == {
        "with more cells than there are columns": 1,
        "with no user and no item": 1,
        "with no user": 1,
        "with no item": 1,
        "not meeting Country=uk|Ireland": 1,
        "with a quantity of zero or less": 2,
        "with no time": 1,
    }


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("rating>=4.5", 2),
        ("rating=4", 2),
        ("item!=NA|007", 3),
        ("item~85", 2),
        ("item!~é", 4),
        (["time<2024-06-01", "user=3"], 1),
    ],
)
def test_row_filter(where, rows, read_text):
    assert len(read_text(TEXT, where=where)) == len(rs.read(CLEAN, where=where)) == rows


@pytest.mark.parametrize(
    ("ratings", "lowest"),
    [
        ([1, 2, 3, 4, 5], 4),
        ([4, 5], 4),
        ([0.5, 3, 3.5, 5], 3.5),
        ([1, 5, 6, 10], 6),
        ([0, 1], 1),
        ([1, 1], 1),
        ([-1, 0, 1], 1),
        ([20, 50, 80], 80),
    ],
)
def test_likes_are_above_the_middle_of_the_scale(ratings, lowest):
    data = rs.read(pd.DataFrame({"user": 1, "item": range(len(ratings)), "rating": ratings}))
    assert data.events.rating.tolist() == [rating for rating in ratings if rating >= lowest]


def test_weights_add_up_by_event_type():
    frame = pd.DataFrame(
        {
            "user": 1,
            "item": [1, 1, 1, 2, 3],
            "event": ["View", "view", "purchase", "cart", "refund"],
        }
    )
    data = rs.read(frame, event_weights="view=1,cart=3,purchase=5")
    lists = rs.fit(rs.Popular(), data, repeats=True).recommend()
    assert lists[["item", "score"]].to_numpy().tolist() == [[1, 7], [2, 3]]
    assert data.report.dropped == {"of an event type with no weight": 1}


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_nan_or_infinity_in_weights_or_a_matrix_is_an_error(bad, read_text):
    for attempt in (
        lambda: rs.read(pd.DataFrame({"user": 1, "item": [1, 2], "w": [1, bad]}), weight_col="w"),
        lambda: read_text(f"user,item,w\n1,1,1\n1,2,{bad}\n", weight_col="w"),
        lambda: rs.read(scipy.sparse.csr_array([[1, bad]])),
    ):
        with pytest.raises(rs.DataError, match=r"nan|NaN|inf"):
            attempt()
    assert read_text("user,item,w\n1,1,1\n1,2,\n", weight_col="w").report.dropped == {
        "with no weight": 1
    }


def test_a_matrix_is_binary_and_its_stored_zeros_are_no_events():
    matrix = scipy.sparse.coo_array(
        ([100, 100, 0, -1, 2], ([0, 0, 1, 1, 2], [1, 1, 0, 2, 0])), dtype=np.int8
    )
    assert pairs_of(rs.read(matrix)) == {("0", "1"), ("2", "0")}
    assert rs.read(matrix).pairs.values.tolist() == [1, 1]
    assert pairs_of(rs.read(matrix, min_rating=4)) == {("0", "1")}


def test_core_is_iterated_to_the_end():
    frame = random_log(300, 300, 1800)
    expected = frame.drop_duplicates()
    while not (
        keep := (expected.groupby("user")["item"].transform("size") >= 4)
        & (expected.groupby("item")["user"].transform("size") >= 3)
    ).all():
        expected = expected[keep]
    assert pairs_of(rs.read(frame, min_per_user=4, min_per_item=3)) == set(
        map(tuple, expected.astype(str).to_numpy())
    )
    with pytest.raises(rs.DataError, match=r"No rows are left.*--min-per-user"):
        rs.read(frame, min_per_user=500)


@pytest.mark.parametrize("odd", ["007", "", "12345678901", "x", "5.0"])
def test_long_files_keep_ids_apart_too(odd, read_text):
    frame = random_log(5000, 900, 400_000).astype(str)
    frame.loc[119_000, "item"] = odd
    expected = frame[frame["item"] != ""].replace("5.0", "5")
    assert pairs_of(read_text(frame.to_csv(index=False))) == set(map(tuple, expected.to_numpy()))


@pytest.mark.parametrize("odd", ["007", "00", "-0", "+7", "0x7", "7e0", "NA", "4294967303", "0"])
@pytest.mark.parametrize("delimiter", [",", ";", "|", "\t", "::"])
def test_an_id_among_numbers_keeps_its_spelling(odd, delimiter, read_text, monkeypatch):
    monkeypatch.setattr(delimited, "SCAN_BYTES", 3)
    for at in range(8):
        cells = [odd if n == at else str(n + 7) for n in range(8)]
        rows = [delimiter.join(cells[n : n + 2]) for n in range(0, 8, 2)]
        data = read_text("\n".join([f"user{delimiter}item", *rows]), threads=1)
        assert data.users.listed(data.events.user) == cells[::2]
        assert data.items.listed(data.events.item) == cells[1::2]


@pytest.mark.parametrize(
    "odd",
    [
        *("7,8,4.5,99,x", "7,8,4.5,99", "7,8,4.5,99,x,y", "", "7,8,,9,x", ",8,5,9,x"),
        *("7,8,-1,9,x", "7,8,5e0,9,x", "7.0,8,5,9,x", " 7,8 , 5,9,x", "7,8,nan,9,x"),
    ],
)
def test_numbers_are_read_as_their_text_would_be(odd, read_text, monkeypatch):
    rows = [f"{n % 90},{n % 37},{n % 10 / 2 + 0.5},{1_700_000_000 + n}.25,note" for n in range(900)]
    text = "\n".join(["user,item,rating,time,note", *rows[:500], odd, *rows[500:]])
    typed = read_text(text)
    monkeypatch.setattr(delimited, "_has_leading_zeros", lambda *_: True)
    plain = read_text(text)
    assert (events_of(typed), typed.report) == (events_of(plain), plain.report)
    assert typed.users.to_list() == plain.users.to_list()
    assert typed.events.rating.tolist() == plain.events.rating.tolist()


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("last", ['1,f,"cut', "1,f", '1,f,"a ""b""",,'])
def test_rows_of_any_width_are_mended_or_counted(ending, last, read_text):
    rows = ["user,item,note", *["1,a,x"] * 5, "1", '1,"b,c"', "1,d,x, ,", "1,e,x,,y", last]
    data = read_text(ending.join(rows))
    assert data.items.listed(data.events.item) == [*"aaaaa", "b,c", "d", "f"]
    assert data.report.rows == 10
    assert data.report.dropped == {"with more cells than there are columns": 1, "with no item": 1}


@pytest.mark.parametrize("name", ["log.csv", "log.jsonl", "log [1].parquet"])
def test_one_thread_starts_no_other(name, tmp_path, monkeypatch, cli):
    WRITERS.get(name, CLEAN.to_csv)(tmp_path / name)
    monkeypatch.setattr(executor, "ThreadPoolExecutor", None)
    parse = pa.csv.read_csv

    def parse_serially(text, options, *rest):
        assert not options.use_threads
        return parse(text, options, *rest)

    monkeypatch.setattr(pa.csv, "read_csv", parse_serially)
    assert_is_clean(rs.read(tmp_path / name, threads=1))
    assert cli("inspect", name, "--threads", 1).code == 0
    with pytest.raises(rs.SettingError, match="threads"):
        rs.read(tmp_path / name, threads=0)


texts = st.text(
    st.characters(exclude_categories=["Cs", "Cc", "Z"]) | st.sampled_from(',;|" '),
    min_size=1,
    max_size=6,
)


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=8), st.sampled_from(",;\t|"))
def test_any_ids_survive_a_csv_file(read_text, rows, delimiter):
    frame = "x" + pd.DataFrame(rows, columns=["user", "item"]) + "x"
    assert pairs_of(read_text(frame.to_csv(index=False, sep=delimiter))) == set(
        map(tuple, frame.to_numpy())
    )


def test_low_ratings_are_kept_even_of_items_that_nobody_likes():
    frame = pd.DataFrame({"user": [1, 1, 2, 3], "item": list("abab"), "rating": [5, 1, 2, 1]})
    data = rs.read(frame)
    assert (data.shape, sorted(data.rated.events.rating)) == ((3, 1), [1, 1, 2, 5])
    assert pairs_of(data.rated) == {("1", "a"), ("1", "b"), ("2", "a"), ("3", "b")}


def test_an_id_with_no_row_left_is_unknown(read_text):
    frame = pd.DataFrame({"user": [1], "item": pd.Categorical(["a"], ["a", "unused"])})
    assert rs.read(frame).shape == read_text("user,item,qty\n1,a,1\n2,b,-1\n").shape == (1, 1)


def test_ids_that_share_a_hash_stay_apart(monkeypatch):
    monkeypatch.setattr(ids, "xxh3_64_intdigest", len)
    known, positions = ids.Ids.of(pa.array(["ab", "cd", "ef", "g"]))
    for times in (1, 50):
        assert (
            known.find(["ef", "ab", "g", "zz"] * times).tolist()
            == [*positions[[2, 0, 3]], -1] * times
        )


def test_titles_come_from_an_items_table_or_from_the_log(tmp_path):
    (tmp_path / "movies.dat").write_bytes(
        '1::Amélie, "the" film (2001)::Comedy|Romance\n2::Up (2009)::Animation\n'.encode("cp1252")
    )
    frame = pd.DataFrame(
        {"user": [1, 2, 2, 3], "item": [1, 1, 1, 3], "Description": ["damaged", "Tea", "Tea", None]}
    )
    for options, title in (
        ({"items": tmp_path / "movies.dat"}, 'Amélie, "the" film (2001)'),
        ({}, "Tea"),
    ):
        lists = rs.fit(rs.Popular(), rs.read(frame, **options)).recommend(["stranger"])
        assert lists["title"].fillna("").tolist() == [title, ""]
    with pytest.raises(rs.DataError, match="none of the log's items"):
        rs.read(frame, items=pd.DataFrame({"item": ["x"], "title": ["y"]}))


def test_the_title_column_can_be_named_or_ignored():
    frame = pd.DataFrame({"user": [1], "item": [1], "Title": ["Mrs"], "what": ["Tea"]})
    assert rs.read(frame, title_col="what").catalogue.attributes["title"].to_pylist() == ["Tea"]
    assert rs.read(frame, title_col="none").catalogue is None


@pytest.mark.parametrize("note", ["x", '"two\nlines"'])
@pytest.mark.parametrize("threads", [1, 2])
def test_mended_rows_keep_their_place(note, threads, read_text, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 512)
    ends = ["", f",{note}", f",{note},", f",{note}\n", f",{note}\nu,broken,a,b", f",{note}", ",x"]
    data = read_text(
        "user,item,note\n" + "".join(f"u,{n}{ends[n % 7]}\n" for n in range(700)), threads=threads
    )
    assert data.items.listed(data.events.item) == [str(n) for n in range(700)]
    assert data.report.dropped["with more cells than there are columns"] == 100


@pytest.mark.parametrize(
    "title",
    [
        "",
        "Stock\n",
        "Stock report\n",
        "Stock report\n\n",
        "Stock report, 2 May 2024\n\n",
        "Stock report\nExported: 2024-05-02; shop 4\n",
        "Report\tshop 4\tpage 1\n",
    ],
)
@pytest.mark.parametrize("header", ["sku", "Item ID", "id"])
@pytest.mark.parametrize("items", [["A1"], ["pen", "book", "lamp"], ["red pen"] * 30])
def test_title_rows_above_a_list(title, header, items, tmp_path):
    (tmp_path / "list.csv").write_text(title + "\n".join([header, *items]))
    assert read_item_list(tmp_path / "list.csv") == items


@pytest.mark.parametrize(
    ("text", "items"),
    [
        ("pen\nbook\nlamp", ["pen", "book", "lamp"]),
        ("book\npen\nlamp", ["book", "pen", "lamp"]),
        ("red pen\nbook\nlamp", ["red pen", "book", "lamp"]),
        ("pen\nitem\nlamp", ["pen", "item", "lamp"]),
        ("A1\nbook\nA2", ["A1", "book", "A2"]),
        ("pen\nbook", ["pen", "book"]),
        ("book\n12\n13", ["12", "13"]),
        ("Stock report\nitem\npen", ["pen"]),
        ("Stock report, May\n\nA1\nA2", ["A1", "A2"]),
        ("Stock report,,\nsku,,\nA1,,\nA2,,", ["A1", "A2"]),
        ("sku\n", []),
    ],
)
def test_a_list_loses_no_row(text, items, tmp_path):
    (tmp_path / "list.csv").write_text(text)
    assert read_item_list(tmp_path / "list.csv") == items


def test_parquet_is_known_by_its_content(tmp_path, read_text):
    names = ["a.parquet", "000000_0", "b.pq", "c.parquet.gzip", "d.bin", "e.snappy"]
    for at, name in enumerate(names):
        part = CLEAN[at : at + 1]
        part.astype({"item": "category" if at % 2 else str}).to_parquet(tmp_path / name)
    (tmp_path / "notes.txt").write_text("PAR1 is the magic")
    assert_is_clean(rs.read(tmp_path))
    assert len(rs.read(tmp_path / "000000_0")) == 1
    assert pairs_of(read_text("PAR12,7\nPAR13,8\n")) == {("PAR12", "7"), ("PAR13", "8")}
    (tmp_path / "damaged.parquet").write_text("gone")
    with pytest.raises(rs.DataError, match="Cannot read"):
        rs.read(tmp_path)


@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta", "_delta_log/0.json"),
        ("Iceberg", "metadata/v1.metadata.json"),
        ("Hudi", ".hoodie/a"),
    ],
)
def test_tables_with_removed_rows_are_refused(kind, marker, tmp_path):
    for folder in ("t/data/day=1", f"t/{marker}"):
        (tmp_path / folder).mkdir(parents=True)
    CLEAN.to_parquet(tmp_path / "t/data/day=1/a.parquet")
    for folder in ("", "t", "t/data/day=1"):
        with pytest.raises(rs.DataError, match=kind):
            rs.read(tmp_path / folder)


@pytest.mark.parametrize(
    ("values", "kind", "expected"),
    [
        ([Decimal(30), Decimal(0)], pa.decimal128(38, 10), [30, 0]),
        ([Decimal("1.50"), Decimal(10**25)], pa.decimal128(38, 10), ["1.5", str(10**25)]),
        ([b"a", b"\xff\x00"], pa.binary(), ["a", "ff00"]),
    ],
)
def test_decimal_and_binary_ids(values, kind, expected):
    table = pa.table({"user": [1, 1], "item": pa.array(values, kind)})
    data = rs.read(table)
    assert data.items.listed(data.items.find(table["item"].to_pylist())) == expected
    assert len(rs.read(table, where=f"item={expected[1]}")) == 1


@pytest.mark.parametrize(
    "arguments",
    [
        ["recommend", "m", "--exclude", "a", "--exclude=b"],
        ["recommend", "m", "--history", "a", "--history", "b"],
        ["evaluate", "log.csv", "--model", "ease", "--test", "a", "--test", "b"],
    ],
)
def test_an_option_of_one_value_is_not_overridden(arguments, cli):
    outcome = cli(*arguments)
    assert outcome.code == 2 and "more than once" in outcome.err


def test_repeated_options_that_lose_nothing(cli, tmp_path):
    (tmp_path / "log.csv").write_text(TEXT)
    same = ["--user-col", "user"] * 2
    found = cli("inspect", "log.csv", *same, "--min-rating", 1, "--min-rating", 5, "--json").json
    assert found["events"] == 1
    with pytest.raises(rs.SettingError, match="named 'lists'"):
        named_files(["a/lists.csv", "b/lists.csv"])
