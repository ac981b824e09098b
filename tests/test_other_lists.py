"""`together`, `audience` and new items, and the shop's guide that uses them all."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from samples import GROUPS, planted_items, quick, shop_log

import recsmith as rs
from recsmith.kernels.csr import CSR
from recsmith.models.linear import together
from recsmith.runtime.executor import SERIAL

MODELS = [
    rs.EASE(l2=20),
    rs.ItemKNN(),
    rs.UserKNN(),
    rs.PureSVD(factors=4),
    rs.IALS(factors=4),
    quick(rs.MultVAE),
    rs.ContentKNN(),
    rs.Blend(members=[rs.EASE(l2=20), rs.Popular()], weights=[1, 0.01]),
]
every_model = pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
NEW = [f"i{n}" for n in range(60, 68)]


def group(ids):
    return ids.str[1:].astype(int) % GROUPS


@pytest.fixture(scope="module")
def orders():
    """Everyone buys everything, but item 2n comes in the same order as item 2n + 1."""
    rng = np.random.default_rng(0)
    rows = [
        (f"u{order % 12}", f"i{2 * pair + half}", order, 1_700_000_000 + 3600 * order)
        for order in range(600)
        for pair in rng.choice(30, 2, replace=False)
        for half in (0, 1)
    ]
    return pd.DataFrame(rows, columns=["user", "item", "order_id", "time"])


@pytest.fixture(scope="module")
def described(log):
    people = pd.DataFrame({"user": [f"u{n}" for n in range(240)], "club": list("xyz") * 80})
    return rs.read(log, items=planted_items(68), users=people)


@pytest.mark.parametrize("left_out", [[], ["order_id"], ["time"]])
def test_together_learns_from_baskets_beside_any_model(orders, left_out, tmp_path):
    rs.fit(rs.Popular, orders.drop(columns=left_out)).save(tmp_path)
    lists = rs.load(tmp_path).together([["i4"], ["i7", "i8", "i9"], ["what"]], k=1, reasons=1)
    assert lists["item"].tolist()[:2] == ["i5", "i6"]
    assert lists["reasons"].tolist() == [["i4"], ["i7"], []]
    assert lists["fallback"].tolist() == [False, False, True]
    assert lists.attrs == {"unknown_items": ["what"], "from_baskets": True}


def test_a_few_baskets_outweigh_a_best_seller():
    baskets = [["a", "b"]] * 3 + [["top", other] for other in "cdefgh"] * 3
    rows = [(n, item, n) for n, basket in enumerate(baskets) for item in basket]
    rec = rs.fit(rs.EASE, pd.DataFrame(rows, columns=["user", "item", "order_id"]))
    assert rec.together([["a"]], k=2)["item"].tolist() == ["b", "top"]


def test_an_update_keeps_together_or_leaves_it_off(orders):
    later = orders.tail(40).assign(item=["x", "i0"] * 20, order_id=np.arange(40) // 2 + 1000)
    later["time"] += 86_400
    assert rs.fit(rs.EASE, orders).update(later).together([["x"]])["item"][0] == "i0"
    without = rs.fit(rs.EASE, orders, together=False).update(later)
    assert not without.together([["x"]]).attrs["from_baskets"]


def test_without_baskets_it_goes_by_histories_and_says_so(data, caplog):
    rec = rs.fit(rs.EASE, data)
    assert_frame_equal(rec.together([["i1", "i5"]]), rec.recommend(histories=[["i1", "i5"]]))
    assert "histories stand in" in caplog.text
    assert set(group(rs.fit(rs.Popular, data).together([["i1"]], k=5)["item"])) == {1}


def test_compare_hides_one_item_of_each_later_basket(orders):
    split = rs.split.by_time(orders)
    verdict = rs.compare(split, "popular", trials=1, repeats=True)
    assert verdict.together.cases == len(split.test) // 4
    assert verdict.together.hit_rate == verdict.to_dict()["together"]["hit_rate"] == 1
    assert "of together holds it in 100.0%" in verdict.text()
    assert verdict.recommender.together([["i4"]])["item"][0] == "i5"
    off = rs.compare(split, "popular", trials=1, repeats=True, together=False)
    assert (off.together, off.recommender.basket_ranker) == (None, None)


@every_model
def test_an_audience_has_the_items_taste_and_not_the_item(described, log, model):
    rec = rs.fit(model, described)
    found = rec.audience(["i1", "i2", "i63"], k=10)
    assert list(found) == ["item", "user", "rank", "score"]
    assert len(found) == 30
    assert (group(found["user"]) == group(found["item"])).mean() > 0.85
    assert found.merge(log).empty


def test_under_popularity_an_audience_goes_by_shared_users(data):
    assert set(group(rs.fit(rs.Popular, data).audience("i1", k=5)["user"])) == {1}


def test_a_shortlist_finds_the_audience_that_scoring_everyone_does(described, monkeypatch):
    rec = rs.fit(rs.EASE(l2=20), described)
    pairs = rec.recommend(allow=["i1"]).sort_values("score", ascending=False)
    for shortlist in (1000, 40):
        monkeypatch.setattr("recsmith.recommender.audience.SHORTLIST", shortlist)
        found = rec.audience("i1", k=5)
        assert found["user"].tolist() == pairs["user"].tolist()[:5]
        assert found["score"].tolist() == pytest.approx(pairs["score"].tolist()[:5])


def test_the_rules_of_an_audience_are_about_users(described, log):
    rec = rs.fit(rs.EASE(l2=20), described)
    everyone = rec.audience("i1", k=240, columns="club")
    assert_frame_equal(
        rec.audience("i1", k=240, columns="club", where="club=x").drop(columns="rank"),
        everyone[everyone["club"] == "x"].drop(columns="rank").reset_index(drop=True),
    )
    capped = rec.audience("i1", cap={"club": 1}, new_items=0)
    assert capped["user"].tolist() == everyone.groupby("club").head(1)["user"].tolist()
    last = log[log["item"] == "i1"].groupby("user")["time"].max()
    lapsed = last.index[last <= rec.data.timeline.now() - 30 * 86_400]
    assert set(rec.audience("i1", repeats="only", not_within_days=30)["user"]) == set(lapsed)


@every_model
def test_new_items_take_their_places_under_any_model(described, model, tmp_path):
    rs.fit(model, described).save(tmp_path)
    rec = rs.load(tmp_path)
    lists = rec.recommend(k=5, new_items=2, reasons=1)
    assert (lists["item"].isin(NEW) == (lists["rank"] > 3)).all()
    new = lists[lists["rank"] == 4]
    assert (group(new["item"]) == group(new["user"])).mean() > 0.9
    assert not rec.recommend(new_items=0)["item"].isin(NEW).any()
    assert len(rec.recommend("nobody", k=12, new_items=10).query("item in @NEW")) == 8
    assert rec.recommend("u1", k=4, new_items=3, cap={"shelf": 1})["title"].str[:3].is_unique
    assert set(group(rec.similar("i61", k=5)["item"])) == {1}
    assert "i61" in rec.similar("i1", k=20)["item"].tolist()
    assert set(group(rec.together([["i62"]], k=3)["item"])) == {2}


def test_an_item_is_added_by_the_logs_own_titles_and_survives_an_update(caplog):
    titles = planted_items().set_index("item")["title"]
    log = shop_log().assign(title=lambda log: log["item"].map(titles) + " " + log["item"])
    low = log.tail(1).assign(user="u1", item="lead", rating=1, title=None)
    rec = rs.fit(rs.EASE, pd.concat([log, low]))
    rec = rec.add_items({"item": ["lead", "odd"], "title": ["dog lead", "zither"]})
    assert "1 of the new items cannot be placed" in caplog.text
    for each in (rec, rec.update(log.tail(2).assign(user="z", basket="Z"))):
        assert each.similar("lead", k=3)["title"].str.startswith("dog").all()
        assert set(group(each.together([["lead"]], k=3)["item"])) == {1}
        lists = each.recommend(["u5", "u1"], new_items=1)
        assert lists.loc[lists["item"] == "lead", "user"].tolist() == ["u5"]
        assert "u1" not in each.audience("lead", k=200)["user"].tolist()


def test_compare_reports_new_items_apart(log):
    cut = log["time"].quantile(0.8)
    log = log[(log["time"] >= cut) | (log["item"].str[1:].astype(int) < 48)]
    split = rs.split.by_time(rs.read(log, items=planted_items()), at=pd.Timestamp(cut, unit="s"))
    verdict = rs.compare(split, "ease", trials=1, k=5)
    assert verdict.new_items.hit_rate > 0.9 > 0.4 > verdict.new_items.baseline_hit_rate
    assert "Among new items" in verdict.text()


def test_the_shops_guide_runs_on_a_generated_export(cli):
    events, products = rs.demo_shop(customers=150)
    customers = 17_850 + events["customer"].str[1:].astype("Int64")
    codes = {"P001": "85123A", "P002": "22423", "P003": "POST"}
    pd.DataFrame({
        "InvoiceNo": 536_000 + events.groupby(["time", "customer"]).ngroup(),
        "StockCode": events["sku"].replace(codes),
        "Description": events["sku"].map(products.set_index("sku")["title"]) + " heart",
        "Quantity": np.where(events.index % 50, 2, -1),
        "InvoiceDate": events["time"],
        "UnitPrice": 2.5,
        "CustomerID": customers.where(events.index % 9 > 0),
        "Country": "France",
    }).to_csv("raw.csv.gz", index=False)  # fmt: skip
    guide = (Path(__file__).parent.parent / "docs" / "shop.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", guide, re.DOTALL))
    steps = re.findall(r"^cat > (\S+) <<'END'\n(.*?)^END|^recsmith ([^\n]*)", script, re.M | re.S)
    for file, text, command in steps:
        if file:
            Path(file).write_text(text)
        elif not command.startswith("serve"):
            short = ["--models", "ease", "--trials", 1] if command.startswith("compare") else []
            assert (outcome := cli(*shlex.split(command), *short)).code == 0, outcome.err
    home, alike, cart = map(pd.read_csv, ("home.csv", "similar.csv", "together.csv"))
    assert home["user"].is_unique
    assert set(home["item_10"]) <= {"N1", "N2"}
    assert not any((each == "22423").any(axis=None) for each in (home, alike["item"], cart["item"]))
    assert home["title_1"].notna().all() and alike["title"].notna().all()
    assert len(pd.read_csv("campaign.csv")) > 100


def test_together_has_the_exact_weights_among_the_best_sellers(monkeypatch):
    monkeypatch.setattr(together, "MAX_EXACT_INPUTS", 12)
    monkeypatch.setattr(together, "MAX_EXACT_OUTPUTS", 4)
    rng = np.random.default_rng(0)
    x = (rng.random((300, 20)) < rng.uniform(0.05, 0.5, 20)).astype(np.float32)
    counts, expected = x.sum(axis=0), 1 - np.eye(20, dtype=np.float32)
    sparse = CSR.from_dense(expected)
    found = together._exact_among_best(sparse, CSR.from_dense(x), counts, 5.0, SERIAL)
    best = np.argsort(counts, kind="stable")[-12:]
    inverse = np.linalg.inv(x[:, best].T @ x[:, best] + 5 * np.eye(12))
    expected[np.ix_(best, best[-4:])] = (np.eye(12) - inverse / inverse.diagonal())[:, -4:]
    np.testing.assert_allclose(found.to_dense(), expected, atol=1e-5)
