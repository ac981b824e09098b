"""One set of rules, on every kind of list and through every interface."""

import json
import tomllib
from dataclasses import fields

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from fastapi.testclient import TestClient
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import planted_items, quick, shop_log

import recsmith as rs
from recsmith.cli.rules import RuleFlags
from recsmith.scoring.rules import RULE_NAMES, RuleOptions
from recsmith.server import schemas
from recsmith.server.app import create_app

LOG = shop_log().drop(columns="rating")
ITEMS = planted_items(68).assign(
    brand=[f"b{n % 5}" for n in range(68)], stock=[n % 3 for n in range(68)]
)
TABLE, NEW = ITEMS.set_index("item"), {f"i{n}" for n in range(60, 68)}
LISTS = {
    "recommend": lambda rec, k, **rules: rec.recommend("u1", k=k, **rules),
    "fallback": lambda rec, k, **rules: rec.recommend("nobody", k=k, **rules),
    "similar": lambda rec, k, **rules: rec.similar("i1", k, **rules),
    "together": lambda rec, k, **rules: rec.together([["i1", "i5"]], k, **rules),
}


@pytest.fixture(scope="module")
def data():
    return rs.read(LOG, items=ITEMS)


@pytest.fixture(scope="module")
def shop(data):
    return rs.fit(rs.EASE(l2=20), data)


def test_every_interface_has_every_rule():
    assert tuple(RuleOptions.__annotations__) == RULE_NAMES
    assert {*RULE_NAMES} <= {each.name for each in fields(RuleFlags)}
    assert {*RULE_NAMES} <= schemas.Shaping.model_fields.keys()


@given(
    st.sampled_from(sorted(LISTS)),
    st.sets(st.sampled_from(sorted(TABLE.index)), max_size=20),
    st.sampled_from([None, "stock>0", "price<15"]),
    st.integers(1, 3),
    st.integers(1, 12),
    st.booleans(),
)
def test_a_list_is_the_plain_one_less_what_the_rules_forbid(
    shop, kind, gone, where, most, k, saved
):
    plain = LISTS[kind](shop, 68).join(TABLE.drop(columns="title"), on="item")
    left = plain[~plain["item"].isin(gone)].query(where or "price>=0")
    expected = left.groupby("brand").head(most).head(k)
    rules = {"exclude": gone, "where": where, "cap": {"brand": most}}
    found = LISTS[kind](shop.with_rules(**rules), k) if saved else LISTS[kind](shop, k, **rules)
    assert found["item"].tolist() == expected["item"].tolist()
    assert found["score"].tolist() == expected["score"].tolist()


@pytest.mark.parametrize("model", [rs.EASE(l2=20, trend=1), rs.PureSVD, quick(rs.MultVAE), "blend"])
def test_a_boost_never_lowers_an_item_whatever_the_sign_of_its_score(data, model):
    blend = rs.Blend(members=[rs.EASE(), rs.ItemKNN()], weights=[1, 1])
    rec = rs.fit(blend if model == "blend" else model, data)
    for ask in LISTS.values():
        plain, boosted = (
            ask(rec, 68, boost=boost).set_index("item") for boost in (None, {"brand=b2": 3})
        )
        gain = (plain["rank"] - boosted["rank"])[TABLE["brand"] == "b2"]
        assert gain.min() >= 0
        assert gain.max() > 0


def test_repeats_only_and_not_within_days(shop):
    own = LOG[LOG["user"] == "u1"].groupby("item")["time"].max()
    days = (shop.data.timeline.now() - own.median()) / 86_400 + 1e-3
    old = set(own.index[own < own.median()])
    assert set(shop.recommend("u1", k=60, repeats="only")["item"]) == set(own.index)
    rules = {"repeats": "only", "not_within_days": days}
    assert set(shop.recommend("u1", k=60, **rules)["item"]) == old
    assert set(shop.together([["i0"]], 60, users="u1", **rules)["item"]) == old
    fresh = min(old)
    assert set(shop.recommend("u1", [[fresh]], k=60, **rules)["item"]) == old - {fresh}
    assert shop.recommend("nobody", repeats="only").empty
    assert not set(shop.similar("i1", 60, users="u1", repeats=False)["item"]) & set(own.index)
    assert len(shop.with_rules(repeats="only").similar("i1")) == 10
    with pytest.raises(rs.DataError, match="needs times"):
        rs.fit(rs.EASE, LOG[["user", "item"]]).with_rules(not_within_days=3)


def test_a_condition_can_refer_to_the_item_asked_about(shop):
    for where, same in [("brand!=@brand", "brand!={brand}"), ("price < @price", "price<{price}")]:
        each = [shop.similar(i, where=same.format(**TABLE.loc[i])) for i in ("i9", "i6", "i62")]
        assert_frame_equal(
            shop.similar(["i9", "i6", "i62"], where=where), pd.concat(each, ignore_index=True)
        )
    basket = [["i1", "i2"]]
    assert_frame_equal(
        shop.together(basket, where="shelf=@shelf", boost={"brand!=@brand": 2}),
        shop.together(basket, where="shelf=b|c", boost={"brand!=b1|b2": 2}),
    )
    saved = shop.with_rules(where="brand=@brand")
    assert set(TABLE["brand"][saved.similar("i1")["item"]]) == {"b1"}
    assert_frame_equal(saved.recommend("u1"), shop.recommend("u1"))
    with pytest.raises(rs.SettingError, match="similar and together"):
        shop.recommend("u1", where="brand=@brand")


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        ({"where": "stok>0"}, "did you mean 'stock'"),
        ({"where": "brand=b11"}, "nearest value is 'b1'"),
        ({"where": "brand!=@brnd"}, "did you mean 'brand'"),
        ({"boost": {"shelf=aa": 2}}, "nearest value is 'a'"),
        ({"boost": {"shelf=a": -1}}, "above 0"),
        ({"boost": {"shelf=a": float("nan")}}, "above 0"),
        ({"boost": "shelf=a"}, "a factor for each"),
        ({"cap": {"brands": 1}}, "did you mean 'brand'"),
        ({"repeats": "never"}, "'only'"),
        ({"not_within_days": -1}, "0 or more"),
        ({"new_items": 0.5}, "whole number"),
        ({"wehre": "stock>0"}, "did you mean 'where'"),
    ],
)
def test_a_wrong_rule_is_refused_with_the_way_out(shop, data, rules, words):
    for use in (
        lambda: shop.similar("i1", **rules),
        lambda: shop.with_rules(**rules),
        lambda: rs.compare(data, "popular", trials=1, rules=rules),
    ):
        with pytest.raises(rs.RecsmithError, match=words):
            use()


@pytest.mark.parametrize("saved", [True, False, "only"])
@pytest.mark.parametrize("asked", [True, False, "only"])
def test_a_call_cannot_loosen_saved_repeats(shop, saved, asked):
    def listed(rec, repeats):
        return set(rec.recommend("u1", k=60, repeats=repeats)["item"])

    both = listed(shop, saved) & listed(shop, asked)
    assert listed(shop.with_rules(repeats=saved), asked) == both


def test_saved_lists_by_user_hold_for_histories_that_are_named(shop):
    best = shop.recommend(histories=[["i1"]])["item"][0]
    ruled = shop.with_rules(exclude={"u1": [best], 0: [best]})
    events = pd.DataFrame({"user": ["u1"], "item": ["i1"]})
    for named in ({"u1": ["i1"]}, events):
        assert best not in set(ruled.recommend(histories=named)["item"])
    for numbered in ([["i1"]], events[["item"]]):
        assert ruled.recommend(histories=numbered)["item"][0] == best


@pytest.mark.parametrize("places", [0, 1])
def test_similar_finds_new_items_whatever_places_are_saved(shop, places):
    found = shop.with_rules(new_items=places).similar("i1", 68)
    assert_frame_equal(found, shop.similar("i1", 68))
    assert set(found["item"]) >= NEW


def test_a_frame_of_baskets_gets_a_list_for_each(shop):
    events = pd.DataFrame({"basket": ["x", "x", "y"], "item": ["i1", "i5", "i2"]})
    expected = shop.together({"x": ["i1", "i5"], "y": ["i2"]})
    assert_frame_equal(shop.together(events), expected)
    assert_frame_equal(shop.together(pa.table(events)), expected)
    assert set(shop.together(events.assign(user="u1"))["user"]) == {"u1"}


def test_saved_rules_are_plain_data_which_a_call_can_only_narrow(shop, tmp_path):
    ruled = shop.with_rules(where="stock>0", cap={"brand": np.int64(2)})
    ruled.with_rules(exclude={"u1": np.array(["i13"])}, new_items=np.int8(0)).save(tmp_path)
    loaded = rs.load(tmp_path).update(LOG.tail(3).assign(user="z", basket="Z"))
    rules = {"exclude": {"u1": ["i13"]}, "where": ["stock>0"], "cap": {"brand": 2}, "new_items": 0}
    assert json.loads(json.dumps(loaded.rules.to_dict())) == rules
    free = loaded.with_rules(rs.Rules())
    assert_frame_equal(loaded.recommend(cap={"brand": 5}), free.recommend(**rules))
    assert_frame_equal(
        loaded.recommend(where="price<20", cap={"brand": 1}),
        free.recommend(**rules | {"where": ["stock>0", "price<20"], "cap": {"brand": 1}}),
    )
    assert shop.with_rules(allow={0: ["i2"]}).recommend(histories=[["i1"]]).empty
    assert loaded.recommend("u2", allow=["i0"]).empty
    assert "u1" not in loaded.audience("i13", 200, repeats=True)["user"].tolist()
    assert (
        loaded.with_rules(cap=None, exclude=None).rules.describe() == "where stock>0; new_items 0"
    )


@pytest.mark.parametrize("model", [rs.EASE(), rs.ContentKNN()], ids=lambda model: model.name)
def test_stock_is_replaced_without_touching_the_weights(data, model, tmp_path, monkeypatch):
    monkeypatch.setattr("recsmith.store.tree.LARGE_BYTES", 1000)
    rec = rs.fit(model, data, rules={"where": ["stock>0", "brand!=b4"]})
    rec.save(folder := tmp_path / "model")
    client = TestClient(create_app(folder), base_url="http://localhost")
    served, before = client.app.state.reloader, rec.recommend("u1", k=5)
    hashes = served.served.model.users.hashes
    for gone in range(2):
        largest = max(folder.glob("arrays-*/*"), key=lambda file: file.stat().st_size).stat().st_ino
        stock = {"item": [before["item"][gone], "unheard of"], "stock": [0, 5]}
        rs.load(folder).add_items(stock).save(folder)
        assert largest in [file.stat().st_ino for file in folder.glob("arrays-*/*")]
        served.poll()
    assert served.served.model.users.hashes is hashes
    answer = client.post("/recommend", json={"user": "u1", "k": 3}).json()["items"]
    assert [each["score"] for each in answer] == before["score"][2:].tolist()
    renamed = rs.load(folder).add_items(ITEMS.replace({"b4": "b0"}))  # no item is of b4 now
    assert len(renamed.recommend("u1")) == 10


def test_reasons_have_titles_and_lists_any_column_or_one_row_a_user(shop):
    lists = shop.recommend(["u1", "u2"], k=2, reasons=2, columns=["price", "Brand"])
    assert lists["reason_titles"].tolist() == [TABLE["title"][r].tolist() for r in lists["reasons"]]
    assert lists["price"].tolist() == TABLE["price"][lists["item"]].tolist()
    allow = {"u1": ["i2", "i3"], "u2": ["i0"]}
    wide = shop.recommend(["u1", "u3", "u2"], allow=allow, wide=True, columns="stock")
    assert wide["user"].tolist() == ["u1", "u3", "u2"]
    assert wide["item_1"].isna().tolist() == [False, True, False]
    assert sorted(wide.loc[0, ["item_1", "item_2"]]) == ["i2", "i3"]
    assert wide["stock_1"].dtype == "Int64"


def test_python_the_command_line_and_http_agree(shop, cli):
    shop.save("model")
    client = TestClient(create_app("model"), base_url="http://localhost")
    rules = {"where": "stock>0", "cap": {"brand": 2}, "boost": {"price>=12": 1.5}, "new_items": 1}
    rules |= {"diversity": 0.3, "repeats": True, "not_within_days": 200, "columns": ["price"]}
    flags = "--where stock>0 --cap brand=2 --boost price>=12=1.5 --new-items 1 --diversity 0.3 "
    flags += "--repeats --not-within-days 200 --columns price --user u1 --json"
    for name, frame, own, body in [
        ("recommend", shop.recommend("u1", **rules), [], {}),
        ("similar", shop.similar("i1", users="u1", **rules), ["--item", "i1"], {"item": "i1"}),
        (
            "together",
            shop.together([["i1", "i5"]], users="u1", **rules),
            ["--basket", "i1,i5"],
            {"basket": ["i1", "i5"]},
        ),
    ]:
        assert frame["item"].iloc[-1] in NEW
        assert cli(name, "model", *own, *flags.split()).json == frame.to_dict("records")
        items = client.post(f"/{name}", json={"user": "u1", **body, **rules}).json()["items"]
        found = [[each["item"], each["columns"]["price"]] for each in items]
        assert found == frame[["item", "price"]].to_numpy().tolist()
    users = shop.audience("i1", 5)["user"].tolist()
    pd.DataFrame({"customer": users[:2]}).to_csv("no.csv", index=False)
    found = cli("audience", "model", "--item", "i1", "--k", 3, "--exclude", "no.csv", "--json").json
    assert [each["user"] for each in found] == users[2:]
    found = client.post("/audience", json={"item": "i1", "k": 5}).json()["users"]
    assert [each["user"] for each in found] == users


def test_the_rules_command_sets_shows_and_clears(shop, cli):
    shop.save("model")
    assert "--out" in cli("rules", "model", "--cap", "brand=2").err
    assert "brand=2" in cli("rules", "model", "--cap", "brand", "--out", "model").err
    cli("rules", "model", "--cap", "brand=2", "--only-repeats", "--out", "model")
    assert cli("rules", "model", "--json").json == {"cap": {"brand": 2}, "repeats": "only"}
    assert "no rules" in cli("rules", "model", "--clear", "--out", "model").out
    assert "TOML" in cli("rules", "model", "--rules", "model/model.json", "--out", "model").err


def test_compare_measures_the_lists_as_shown_and_says_what_the_rules_cost(cli):
    LOG.to_csv("log.csv", index=False)
    ITEMS.to_csv("items.csv", index=False)
    data, rules = rs.read("log.csv", items="items.csv"), tomllib.loads('where = "stock>1"')
    split, models = rs.split.by_time(data, 0.3), {"mine": rs.EASE(l2=20)}
    verdict = rs.compare(split, models, trials=1, k=5, rules=rules)
    model = verdict.results[0].model
    shown = rs.fit(model, split.train, rules=rules)
    assert verdict.results[0].metrics == pytest.approx(rs.evaluate(shown, split, k=5).metrics)
    saved = verdict.to_dict()
    assert saved["rules_cost"]["without"] == pytest.approx(rs.evaluate(model, split, k=5).metrics)
    assert saved["rules_cost"]["high"] < 0
    assert "The rules cost" in verdict.text()
    assert "stock&gt;1" in verdict.html()
    assert (TABLE["stock"][verdict.recommender.recommend()["item"]] > 1).all()
    verdict.save("run")
    again = rs.rerun("run").to_dict()
    assert [again[key] for key in ("rules_cost", "together")] == [
        saved[key] for key in ("rules_cost", "together")
    ]
