"""Lists made elsewhere, and models fitted earlier, are judged as any model is."""

import numpy as np
import pandas as pd
import pytest
from samples import planted_items, planted_log

import recsmith as rs

MODEL = rs.ContentKNN(neighbours=20)  # its scores tie often


@pytest.fixture(scope="module")
def described():
    log = planted_log(400)
    log = log[(log["user"].str.len() > 2) | (log["time"] > log["time"].quantile(0.92))]
    return rs.read(log.assign(rating=np.resize([5, 4, 5, 1], len(log))), items=planted_items())


def splits_of(data):
    timed, rng = rs.split.by_time(data), np.random.default_rng(0)
    users = np.repeat(data.users.to_list(), 12)
    listed = {"user": users, "item": rng.choice(data.items.to_list(), len(users))}
    return {
        "by_time": timed,
        "cold_items": rs.split.cold_items(data),
        "candidates": rs.split.given(timed.train, timed.test, candidates=listed),
        "by_user": rs.split.by_user(data),
    }


def every_score(split):
    """As a library without filters gives them: for all items, had and disliked ones too."""
    fitted = rs.fit(MODEL, split.train)
    histories = {
        user: fitted.items.listed(row.nonzero()[0])
        for user, row in zip(fitted.users.to_list(), split.train.pairs.to_dense(), strict=True)
        if row.any()
    }
    if split.revealed:
        shown = split.revealed.to_frame().query("rating > 3")
        histories |= shown.groupby("user")["item"].agg(list).to_dict()
    return fitted.recommend(histories=histories, k=100, repeats=True)[["user", "item", "score"]]


@pytest.mark.parametrize("kind", ["by_time", "cold_items", "candidates"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_models_own_scores_give_its_own_figures(described, kind, repeats):
    split = splits_of(described)[kind]
    shuffled = every_score(split).sample(frac=1, random_state=0)
    outside = rs.evaluate_lists(shuffled, split, 5, repeats=repeats)
    inside = rs.evaluate(MODEL, split, 5, repeats=repeats)
    assert outside.metrics == pytest.approx(inside.metrics)
    assert outside.cold_metrics == pytest.approx(inside.cold_metrics)


@pytest.fixture(scope="module")
def ranked(data):
    split = rs.split.holdout(data)
    lists = rs.fit(rs.EASE, split.train).recommend(k=10).sample(frac=1, random_state=0)
    return split, lists, rs.evaluate(rs.EASE, split, 5).metrics


@pytest.mark.parametrize(
    "columns",
    [
        lambda lists: {"prediction": lists["score"]},
        lambda lists: {"predictedRating": lists["score"], "model": "theirs"},
        lambda lists: {"distance": -lists["score"]},
        lambda lists: {"Position": lists["rank"], "Score": -lists["score"]},
        lambda lists: {"rank": lists["rank"] // 4, "als_score": lists["score"]},
        lambda lists: {"ranking_score": lists["score"], "rating": np.nan},
        lambda lists: {"score": lists["score"], "sales_rank": lists["item"].str.len()},
        lambda lists: {"rank": lists["rank"], "rating": np.nan, "confidence": "high"},
        lambda lists: {"rating": -lists["score"], "prediction": lists["score"]},
        lambda lists: {"n": lists["rank"] - 1, "version": 3},
    ],
)
def test_the_order_is_found_under_its_usual_names(ranked, columns):
    split, lists, expected = ranked
    theirs = lists[["user", "item"]].assign(**columns(lists))
    assert rs.evaluate_lists(theirs, split, 5).metrics == expected


@pytest.mark.parametrize("third", ["rank", "score"])
def test_a_file_without_a_header_is_ordered_by_its_third_column(ranked, third, tmp_path):
    split, lists, expected = ranked
    lists[["user", "item", third]].to_csv(tmp_path / "lists.csv", header=False, index=False)
    assert rs.evaluate_lists(tmp_path / "lists.csv", split, 5).metrics == expected


def test_attributes_and_row_numbers_leave_the_rows_in_order(ranked, tmp_path):
    split, lists, expected = ranked
    number = lists["item"].str[1:].astype(int)
    theirs = lists.assign(avg_rating=number % 5, price=number).sort_index()
    theirs.drop(columns=["rank", "score"]).to_csv(tmp_path / "lists.csv")
    assert rs.evaluate_lists(tmp_path / "lists.csv", split, 5).metrics == expected


def test_seen_events_are_known_by_rounded_times_too(log):
    late = log.nlargest(200, "time")
    with pytest.raises(rs.DataError, match="fitted on 200 of the 200"):
        rs.evaluate(rs.fit(rs.BuyAgain, log), late.assign(time=late["time"] // 3600 * 3600 + 0.5))


def test_what_cannot_be_judged_is_refused(ranked, described):
    split, lists, _ = ranked
    with pytest.raises(rs.DataError, match="ordered by 'x'"):
        rs.evaluate_lists(lists[["user", "item"]].assign(x=lists["score"]), split)
    with pytest.raises(rs.DataError, match="none of the known items"):
        rs.evaluate_lists(lists.assign(item="sku-" + lists["item"]), split)
    narrowed = splits_of(described)["candidates"]
    with pytest.raises(rs.DataError, match="only some of the items"):
        rs.evaluate_lists(rs.fit(rs.EASE, narrowed.train).recommend(k=5), narrowed, 5)


@pytest.mark.parametrize("kind", ["by_time", "cold_items", "candidates", "by_user"])
@pytest.mark.parametrize("repeats", [False, True])
def test_a_fitted_model_is_judged_as_it_is(described, kind, repeats):
    split = splits_of(described)[kind]
    fitted = rs.fit(MODEL, split.train, repeats=repeats)
    expected = rs.evaluate(MODEL, split, 5, repeats=repeats).metrics
    assert rs.evaluate(fitted, split, 5).metrics == pytest.approx(expected)
    with pytest.raises(rs.DataError, match=f"fitted on {len(split.test):,} of the"):
        rs.evaluate(rs.fit(MODEL, described), split, repeats=repeats)


@pytest.mark.parametrize("columns", [["user", "item", "time"], ["user", "item"]], ids=len)
def test_the_command_tests_a_saved_model_on_later_events(cli, log, columns):
    late = log["time"] > log["time"].quantile(0.8)
    for name, rows in {"old": log[~late], "new": log[late], "all": pd.DataFrame(log)}.items():
        rows[columns].to_csv(f"{name}.csv", index=False)
    cli("fit", "old.csv", "--model", "ease", "--out", "saved")
    expected = cli("evaluate", "old.csv", "--test", "new.csv", "--model", "ease", "--json").json
    for files in (["new.csv"], ["old.csv", "--test", "new.csv"]):
        found = cli("evaluate", *files, "--model", "saved", "--json").json
        assert (found["model"], found["metrics"]) == ("ease", expected["metrics"])
    for file in ("old.csv", "all.csv"):
        assert "was fitted on" in cli("evaluate", file, "--model", "saved", "--repeats").err
