"""--sql over files and frames."""

from pathlib import Path

import pandas as pd
import pytest

import recsmith as rs

LOG = """user,item,time,price,rating
007,NA,2024-01-02,9.5,5
7,1.10,2024-01-13,10,4
7,1.1,2024-02-01,120.25,NA
NA,NA,2024-03-01,,5
"""
GERMAN = """Export;;;;
user;item;time;price;rating
007;NA;02.01.2024;9,50;5
7;1.10;13.01.2024;10,00;4
7;1.1;01.02.2024;120,25;NA
NA;NA;01.03.2024;;5
"""


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(**files):
    for name, text in files.items():
        Path(f"{name}.csv").write_text(text)


def pairs(source, sql, **options):
    frame = rs.read(source, sql=sql, **options).to_frame()
    return sorted(zip(frame["user"], frame["item"], strict=True))


@pytest.mark.parametrize("text", [LOG, GERMAN])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("true", [("007", "NA"), ("7", "1.1"), ("7", "1.10"), ("NA", "NA")]),
        ("price * 2 > 19", [("7", "1.1"), ("7", "1.10")]),
        ("price IS NULL", [("NA", "NA")]),
        ("rating < 5", [("7", "1.10")]),
        ("time >= '2024-01-10' AND month(time) = 1", [("7", "1.10")]),
        ("user = '007'", [("007", "NA")]),
    ],
)
def test_ids_survive_beside_numbers_and_dates(text, condition, expected):
    write(log=text)
    assert pairs("log.csv", f"SELECT user, item FROM log WHERE {condition}") == expected


def test_ids_under_unusual_names_survive():
    write(log="a,b,c\n1,1.10,1e3\nNA,2.5,1000\n")
    assert pairs("log.csv", "SELECT a AS user, b AS item FROM log") == [
        ("1", "1.10"),
        ("NA", "2.5"),
    ]
    assert pairs("log.csv", "SELECT a AS user, c AS item FROM log") == [
        ("1", "1e3"),
        ("NA", "1000"),
    ]


def test_selecting_everything_changes_nothing(log):
    log.assign(user=log["user"].str[1:]).to_csv("log.csv", index=False)
    everything = f"SELECT {', '.join(log.columns)} FROM log WHERE user >= 0"
    pd.testing.assert_frame_equal(
        rs.read("log.csv", sql=everything).to_frame(), rs.read("log.csv").to_frame()
    )


def test_broken_rows_are_counted():
    write(log="user,item,note\n1,a\n2,b,x,y\n3,c,z\n")
    report = rs.read("log.csv", sql="FROM log").report
    assert (report.rows, report.kept) == (3, 2)


def test_a_join_tells_7_from_007_and_keeps_the_order():
    write(
        lines="order_no,item\n7,c\n8,b\n7,a\n",
        orders="no,user\n007,bob\n7,analyst\nA8,cy\n8,analyst\n",
    )
    sql = "SELECT user, item FROM log JOIN 'orders.csv' o ON o.no = log.order_no"
    frame = rs.read("lines.csv", sql=sql).to_frame()
    assert frame[["user", "item"]].to_numpy().tolist() == [
        ["analyst", "c"],
        ["analyst", "b"],
        ["analyst", "a"],
    ]


def test_a_join_may_be_to_any_source():
    pd.DataFrame({"item": [1, 2], "stock": [0, 3]}).to_excel("stock.xlsx", index=False)
    frame = pd.DataFrame({"user": pd.Categorical(["a", "b"]), "item": [1, 2]})
    sql = "SELECT user, item FROM log JOIN 'stock.xlsx' USING (item) WHERE stock > 0"
    assert pairs(frame, sql) == [("b", 2)]


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("SELECT nothing FROM log", "nothing.*has the columns 'user', 'item'"),
        ("SELECT * FROM log WHERE user > 5", "TRY_CAST"),
        ("SELEC 1", "syntax error"),
        ("SELECT * FROM events", "FROM log"),
        ("COPY log TO 'copy.csv'", "one SELECT"),
        ("SELECT user, item, item FROM log", "two columns"),
        ("SELECT * FROM log, 'missing.csv'", "Cannot read missing.csv"),
        ("SELECT * FROM log WHERE false", "gives no rows"),
    ],
)
def test_a_bad_query_is_one_sentence(sql, message, tmp_path):
    write(log=LOG)
    with pytest.raises(rs.DataError, match=message) as failure:
        rs.read("log.csv", sql=sql)
    assert "\n" not in str(failure.value) and len([*tmp_path.iterdir()]) == 1


def test_an_update_runs_the_saved_query(cli):
    write(log="a,b,paid\n1,x,1\n2,y,1\n", new="a,b,paid\n3,x,1\n4,x,0\n")
    sql = "SELECT a AS user, b AS item FROM log WHERE paid > 0"
    assert cli("fit", "log.csv", "--sql", sql, "--model", "popular", "--out", "m").code == 0
    assert cli("update", "m", "new.csv", "--out", "m", "--json").json["users"] == 3
