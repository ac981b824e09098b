import json
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from samples import run_python

import recsmith as rs

QUICK = ("--models", "popular,ease", "--trials", 2)


@pytest.fixture
def shop(cli, log):
    """The CLI, in a folder with events.csv, items.csv and a fitted model."""
    log.to_csv("events.csv", index=False)
    pd.DataFrame(
        {
            "item": [f"i{n}" for n in range(60)],
            "title": [f"Thing {n}" for n in range(60)],
            "stock": [0, 5] * 30,
        }
    ).to_csv("items.csv", index=False)
    assert (
        cli(
            "fit",
            "events.csv",
            "--model",
            "ease",
            "--set",
            "l2=20",
            "--items",
            "items.csv",
            "--out",
            "model",
        ).code
        == 0
    )
    return cli


def test_compare_then_recommend(shop):
    result = shop("compare", "events.csv", *QUICK, "--out", "run", "--json")
    assert result.json == json.loads(Path("run/results.json").read_text())
    assert result.json["winner"] == "ease"
    assert [model["metrics"]["ndcg@20"] > 0 for model in result.json["models"]] == [True, True]
    assert "user = 'user'" in result.err
    assert len(shop("recommend", "run/model", "--user", "u1").out.splitlines()) == 11
    assert "Ship ease" in shop("compare", "events.csv", *QUICK, "--out", "run").out


@pytest.mark.parametrize("split", ["by_time", "holdout", "by_user", "leave_last"])
def test_evaluate_gives_what_python_gives(shop, data, split):
    result = shop(
        "evaluate",
        "events.csv",
        "--model",
        "ease",
        "--set",
        "l2=20",
        "--split",
        split,
        "--k",
        "3,5",
        "--json",
    )
    assert (
        result.json["metrics"]
        == rs.evaluate(rs.EASE(l2=20), getattr(rs.split, split)(data), k=[3, 5]).metrics
    )


def test_a_test_file_shares_the_rating_threshold_but_not_the_core(cli):
    Path("train.csv").write_text("user,item,rating\n1,a,9\n1,b,9\n2,a,8\n2,c,10\n")
    Path("test.csv").write_text("user,item,rating\n1,c,5\n2,b,7\n")
    assert (
        cli(
            "evaluate",
            "train.csv",
            "--test",
            "test.csv",
            "--min-per-user",
            2,
            "--model",
            "popular",
            "--json",
        ).json["users"]
        == 1
    )


def test_tune_prints_settings_that_fit_takes(shop):
    best = shop(
        "tune", "events.csv", "--model", "ease", "--trials", 4, "--set", "dropout=0", "--json"
    ).json
    assert best["settings"]["dropout"] == 0
    flags = [
        part for name, value in best["settings"].items() for part in ("--set", f"{name}={value}")
    ]
    assert (
        shop("fit", "events.csv", "--model", "ease", *flags, "--out", "tuned", "--json").json[
            "settings"
        ]
        == best["settings"]
    )


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("x.csv", pd.read_csv),
        ("x.parquet", pd.read_parquet),
        ("x.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_everyone_to_a_file(shop, name, read):
    assert shop("recommend", "model", "--k", 3, "--out", name).out == ""
    pd.testing.assert_frame_equal(read(name), rs.load("model").recommend(k=3), check_dtype=False)


def test_histories_and_strangers(shop):
    result = shop("recommend", "model", "--history", "i1, i5,what", "--json")
    assert [row["item"] for row in result.json] == rs.load("model").recommend(
        histories=[["i1", "i5"]]
    )["item"].tolist()
    assert "'what'" in result.err
    assert "fallback" in shop("recommend", "model", "--user", "nobody").out
    assert len(shop("similar", "model", "--item", "i1", "--k", 4, "--json").json) == 4


@pytest.mark.parametrize(
    "content",
    [
        "i1\ni2\ni3\n",
        "item\ni1\ni2\ni3\n",
        "sku;left\ni1;3\ni2;1\ni3;9\n",
        "user,item\nnobody,i1\nnobody,i2\nnobody,i3\nu1,i4\n",
    ],
)
def test_filters_from_files(shop, content):
    Path("list.csv").write_text(content)

    def items(*flags):
        return {
            row["item"]
            for row in shop(
                "recommend", "model", "--user", "nobody", "--k", 99, *flags, "--json"
            ).json
        }

    assert (
        items("--allow", "list.csv")
        == items("--candidates", "list.csv")
        == items() - items("--exclude", "list.csv")
        == {"i1", "i2", "i3"}
    )
    assert items("--allow", "list.csv", "--where", "stock>0") == {"i1", "i3"}


def test_text_stays_text_in_a_spreadsheet_and_exact_elsewhere(cli):
    items = ["=1+1", "+49", "-x", "@a", "-5", "a,b"]
    pd.DataFrame({"user": "u", "item": items, "title": '=HYPERLINK("x")'}).to_csv(
        "log.csv", index=False
    )
    cli("fit", "log.csv", "--model", "popular", "--repeats", "--out", "model")
    for name in ("x.csv", "x.parquet"):
        cli("recommend", "model", "--out", name)
    sheet = pd.read_csv("x.csv", dtype=str)
    assert set(sheet["item"]) == {"'=1+1", "'+49", "'-x", "'@a", "-5", "a,b"}
    assert set(sheet["title"]) == {'\'=HYPERLINK("x")'}
    assert (
        set(pd.read_parquet("x.parquet")["item"])
        == {row["item"] for row in cli("recommend", "model", "--json").json}
        == set(items)
    )


def test_inspect_names_what_is_odd_and_suggests_a_command_that_runs(cli, log):
    odd = pd.DataFrame(
        {"user": ["U1", *["guest"] * 400, None], "item": "i1", "time": 1_700_000_000}
    )
    pd.concat([log, odd]).rename(columns={"user": "who"}).to_csv("my log.csv", index=False)
    found = cli("inspect", "my log.csv", "--user-col", "who", "--guests", "none", "--json").json
    assert (found["users"], found["items"], found["dropped"]) == (242, 60, {"with no user": 1})
    assert found["repeat_share"] == pytest.approx(
        pd.concat([log, odd]).dropna().duplicated(["user", "item"]).mean()
    )
    text = cli("inspect", "my log.csv", "--user-col", "who", "--guests", "none").out
    for expected in (
        "'U1' and 'u1'",
        "placeholder",
        "'guest' is in 400 events",
        "--repeats",
        found["command"],
    ):
        assert expected in text
    assert cli(*shlex.split(found["command"])[1:], *QUICK).code == 0


def test_models(cli):
    assert [model["name"] for model in cli("models", "--json").json] == list(rs.MODELS)
    assert all("half_life" in cli("models", name).out for name in rs.MODELS)
    assert cli("models", "ease", "--json").json["settings"]["l2"]["default"] == 500


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit gone.csv --model ease --out m", "No such file"),
        ("fit events.csv --model ease --user-col who --out m", "no column 'who'"),
        ("fit events.csv --model ease --min-per-user 99 --out model", "No rows are left"),
        ("fit events.csv --model ease --min-rating 4 --out m", "--rating-col"),
        ("fit events.csv --model eas --out m", "did you mean 'ease'"),
        ("fit events.csv --model ease --set l3=1 --out m", "no setting 'l3'"),
        ("fit events.csv --model ease --set l2=-1 --out model", "above 0"),
        ("fit events.csv --model ease --set l2 --out m", "name=value"),
        ("fit events.csv --model ease --out items.csv", "not a recsmith model"),
        ("fit events.csv --model ease --out items.csv/m", "Cannot write"),
        ("fit events.csv --model ease --threads 0 --out m", "threads"),
        ("compare events.csv --out .", "did not write"),
        ("compare events.csv --budget soon --out run", "budget"),
        ("evaluate events.csv --model ease --split weekly", "no split"),
        ("evaluate events.csv --model ease --k ten", "--k"),
        ("evaluate events.csv --model ease --test events.csv", "--repeats"),
        ("recommend gone --user u1", "no saved model"),
        ("recommend model --out x.doc", ".parquet"),
        ("recommend model --allow gone.csv", "No such file"),
        ("similar model --item what", "'what'"),
    ],
)
def test_bad_input_gets_one_sentence_and_loses_nothing(shop, command, cause):
    def on_disk():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before, result = on_disk(), shop(*command.split())
    assert result.code in (1, 2)
    assert result.err.splitlines()[-1].startswith("Error: ")
    assert cause in result.err.splitlines()[-1]
    assert on_disk() == before


def test_help_imports_nothing_heavy():
    result = run_python("""
        import sys, recsmith.cli.main
        print({"numpy", "pandas", "pyarrow", "numba", "torch", "optuna"} & set(sys.modules))
    """)
    assert result.stdout == "set()\n"


def test_demo(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "recsmith", "demo"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert "beats popularity" in result.stdout
    assert rs.load(tmp_path / "recsmith-demo" / "model").recommend(k=1)["title"].notna().all()


def test_explain_update_and_add(shop, log):
    best = shop("recommend", "model", "--user", "u1", "--k", "1", "--reasons", "2", "--json").json[
        0
    ]
    why = shop("explain", "model", "--user", "u1", "--item", best["item"], "--json").json
    assert sum(row["contribution"] for row in why) == pytest.approx(best["score"], rel=1e-4)
    assert [row["item"] for row in why[:2]] == best["reasons"]
    assert (
        "|".join(best["reasons"])
        in shop("recommend", "model", "--user", "u1", "--reasons", "2").out
    )
    Path("new.csv").write_text(f"user,item\nu1,{best['item']}\nfresh,i1\n")
    assert shop("update", "model", "new.csv", "--out", "model", "--json").json["users"] == 241
    assert best["item"] not in [
        row["item"] for row in shop("recommend", "model", "--user", "u1", "--json").json
    ]
    Path("more.csv").write_text("item,title\nnew,Thing 1\n")
    assert shop("add", "model", "--items", "more.csv", "--out", "model").code == 0
    assert len(shop("similar", "model", "--item", "new", "--json").json) == 10
