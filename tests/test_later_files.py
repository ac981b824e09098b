"""An update and a test file are read as the first file was."""

import pandas as pd
import pytest

import recsmith as rs


@pytest.fixture
def updated(tmp_path):
    def update(first, *later, **options):
        (tmp_path / "log.csv").write_text(first)
        model = rs.fit(rs.Popular(), rs.read(tmp_path / "log.csv", **options))
        for at, text in enumerate(later):
            model.save(tmp_path / f"model{at}")
            (tmp_path / f"{at}.csv").write_text(text)
            model = rs.load(tmp_path / f"model{at}").update(tmp_path / f"{at}.csv")
        return model.data

    return update


@pytest.mark.parametrize(
    ("dates", "expected"),
    [
        (["28/02/2024", "01/03/2024"], "2024-03-01"),
        (["02.28.2024", "03.01.2024"], "2024-03-01"),
        (["28/02/2024", "03/21/2024"], "2024-03-21"),
        (["02/02/2024", "28/02/2024", "01/03/2024"], "2024-03-01"),
    ],
)
def test_day_and_month(dates, expected, updated):
    data = updated(*(f"user,item,date\nu,i,{date}\n" for date in dates))
    assert data.events.time[-1] == pd.Timestamp(expected).timestamp()


def test_a_column_of_a_condition(updated):
    head = "user;item;sent;price\n"
    data = updated(
        head + "u;a;28/02/2024;10,5\n",
        head + "u;b;01/03/2024;1.200\nu;c;03/01/2024;1.200\n",
        where=["sent>2024-02-01", "price>5"],
        time_col="none",
    )
    assert sorted(data.items.to_list()) == ["a", "b"]
    assert "where sent (day first), where price (decimal comma)" in data.report.describe_columns()


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("2,50", "1.200", 1200),
        ("2,50", "1,200", 1.2),
        ("2.50", "1,200", 1200),
        ("2,50", "1.5", 1.5),
    ],
)
def test_decimal_mark(first, later, expected, updated):
    data = updated(
        f"user;item;paid\n1;1;{first}\n", f"user;item;paid\n1;2;{later}\n", weight_col="paid"
    )
    assert data.events.weight[-1] == pytest.approx(expected)


@pytest.mark.parametrize(("first", "later"), [(100, 45_000), (9e10, 2e11), (2e11, 9e10)])
def test_relative_times_keep_their_unit(first, later, updated):
    times = updated(*(f"user,item,time\nu,i,{t:.0f}\n" for t in (first, later))).events.time
    assert times[1] / times[0] == pytest.approx(later / first)


@pytest.mark.parametrize(
    ("first", "later", "items"),
    [("u,1.0\nu,1.5", "v,1.0", ["1.0", "1.5"]), ("u,1.0", "v,1.0\nv,1.5", ["1", "1.5"])],
)
def test_ids_keep_their_spelling(first, later, items, updated):
    assert sorted(updated(f"user,item\n{first}", f"user,item\n{later}").items.to_list()) == items


def test_columns_and_the_lowest_like(updated):
    data = updated(
        "session,item,rating\ns,a,9\ns,b,2\n", "user_id,Session,item,rating\nu,t,c,8\nu,t,d,5\n"
    )
    assert (sorted(data.users.to_list()), sorted(data.items.to_list())) == (["s", "t"], ["a", "c"])


@pytest.mark.parametrize("later", ["alice,apple", "alice,book", "user,item\nalice,apple"])
def test_after_a_file_without_a_header(later, updated):
    data = updated("bob,pear\nbob,plum\n", later)
    assert sorted(data.users.to_list()) == ["alice", "bob"]


def test_an_update_refuses_what_it_would_ignore():
    log = pd.DataFrame({"user": [1, 2], "item": [1, 2]})
    model = rs.fit(rs.Popular(), rs.read(log, items=log.assign(zip=7), kinds="zip=category"))
    assert model.update(log, kinds="zip=category") is model
    for source, options in (
        (log, {"kinds": "zip=number"}),
        (log, {"text_model": "a"}),
        (log, {"image_model": "a"}),
        (log, {"time_col": "user"}),
        (rs.read(log), {"where": "user=1"}),
    ):
        with pytest.raises(rs.SettingError):
            model.update(source, **options)


def test_a_test_file_and_its_rerun(cli, tmp_path):
    rows = [f"u{n % 9},i{n % 11},{n % 28 + 1:02}/02/2024\n" for n in range(60)]
    (tmp_path / "a.csv").write_text("user,item,date\n" + "".join(rows))
    (tmp_path / "b.csv").write_text(
        "user,item,date\n" + "".join(f"u{n % 9},i{n % 11},01/03/2024\n" for n in range(60, 80))
    )
    (tmp_path / "c.csv").write_text("item,title\ni1,Tea\n")
    (tmp_path / "d.csv").write_text("item,brand\ni1,Acme\n")
    tables = ["--items", "c.csv", "--items", "d.csv"]
    assert " ".join(tables) in cli("inspect", "a.csv", *tables).out
    search = ["--models", "popular", "--trials", 1, "--out", "run"]
    outcome = cli("compare", "a.csv", "--test", "b.csv", *tables, *search)
    assert outcome.code == 0 and outcome.err.count("(day first)") == 2, outcome.err
    assert "as saved" in cli("rerun", "run").err
    assert cli("update", "run/model", "b.csv", *tables, "--out", "next").code == 0
