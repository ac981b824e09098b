"""Baskets are read, kept by updates, and cut by no split. The order of their rows means nothing."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from samples import shop_log, visit_log

import recsmith as rs
from recsmith.data.baskets import natural_ranks
from recsmith.data.fingerprint import fingerprint
from recsmith.io.appending import appended

SPLITS = ["auto", "by_time", "next_event", "last_basket", "leave_last", "holdout", "by_user"]
ORDERS = [["time"], ["step"], ["basket"], ["time", "basket"]]
FORMS = [
    (name, order) for name in SPLITS for order in ORDERS if name != "by_time" or "time" in order
]
SHOP = shop_log()
ORDER_LINES = {"user": list("uuuuv"), "item": list("abcda")}


def with_order(order, seed=0):
    log = shop_log(seed=seed)
    if order == ["time", "basket"]:  # the lines of a basket are stamped apart
        log["time"] += np.random.default_rng(seed).integers(0, 2 * 86_400, len(log))
    return log


def ordered_items(data, user="u"):
    """A user's baskets from the oldest on, each as the letters of its items."""
    history = data.histories(data.users.subset(data.users.find([user])), data.items)
    items = pd.Series(data.items.listed(history.items))
    return items.groupby(history.baskets()).agg(lambda each: "".join(sorted(each))).tolist()


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_no_split_cuts_a_basket(name, order):
    log = with_order(order)
    # The weight of each row names its basket, and so shows it on either side.
    log = log.assign(weight=log["basket"].factorize()[0] + 1)
    data = rs.read(log[["user", "item", "rating", "weight", *order]], weight_col="weight")
    outer = getattr(rs.split, name)(data)
    for split in (outer, outer.validation):
        parts = [part for part in (split.train, split.asked, split.revealed) if part is not None]
        baskets = [set(part.to_frame()["weight"]) for part in parts]
        assert sum(map(len, baskets)) == len(set().union(*baskets))


@pytest.mark.parametrize(("name", "order"), FORMS)
def test_the_order_of_rows_changes_no_result(name, order):
    log = with_order(order, seed=1)[["user", "item", "rating", *order]]
    models = [rs.EASE(l2=10, **({"half_life": 30} if "time" in order else {})), rs.BuyAgain()]
    results = []
    for rows in (log, log.sample(frac=1, random_state=0), log.sort_values("item")):
        split = getattr(rs.split, name)(rows)
        found = [rs.evaluate(model, split, 5).metrics for model in models]
        results.append((fingerprint(split.train), fingerprint(split.validation.test), found))
    assert results[0] == results[1] == results[2]


@pytest.mark.parametrize("order", ORDERS)
def test_the_order_of_rows_changes_no_sequence_model(order):
    log = with_order(order)[["user", "item", *order]]
    first, second = (
        rs.fit(rs.SequenceTower(epochs=2, factors=8), rows).recommend(k=3)
        for rows in (log, log.sample(frac=1, random_state=0))
    )
    pd.testing.assert_frame_equal(first, second)


@pytest.mark.parametrize("name", ["holdout", "by_user"])
def test_a_random_split_of_baskets_has_no_pair_on_both_sides(name):
    split = getattr(rs.split, name)(shop_log(), 0.3)
    sides = (split.known.to_frame(), split.test.to_frame())
    assert "baskets" in split.protocol
    assert sides[0].merge(sides[1], on=["user", "item"]).empty


@pytest.mark.parametrize("column", ["time", "step"])
def test_baskets_that_tell_nothing_leave_a_random_split_as_it_is(log, column):
    bare = log[["user", "item"]]
    expected = rs.split.holdout(bare).test.to_frame()
    for values in (5, np.arange(len(log))):
        test = rs.split.holdout(bare.assign(**{column: values})).test.to_frame()
        pd.testing.assert_frame_equal(test[["user", "item"]], expected)


def test_a_fingerprint_covers_steps_and_baskets():
    frame = pd.DataFrame(ORDER_LINES)
    forms = [{}, *({name: [1, 1, n, 3, 4]} for name in ("step", "basket") for n in (1, 3))]
    assert len({fingerprint(rs.read(frame.assign(**form))) for form in forms}) == len(forms)
    assert fingerprint(rs.read(frame)) != fingerprint(rs.read(frame[::-1]))


@pytest.mark.parametrize("name", ["basket", "Order ID", "InvoiceNo", "transaction_id", "receipt"])
def test_baskets_are_found_by_name_and_go_in_the_order_of_their_ids(name):
    frame = pd.DataFrame(ORDER_LINES | {name: ["B10", "B9", "B10", "B100", "B9"]})
    data = rs.read(frame)
    assert (data.report.columns["basket"], ordered_items(data)) == (name, ["b", "ac", "d"])
    assert ordered_items(rs.read(data.to_frame())) == ["b", "ac", "d"]
    assert rs.read(frame, basket_col="none").events.basket is None


def test_ids_rank_as_they_are_counted():
    ids = ["10", "9", "s10", "s9", "010", "9", "2024-10", "2024-9", ""]
    assert natural_ranks(pa.array(ids)).tolist() == [4, 2, 8, 7, 3, 2, 6, 5, 1]


@pytest.mark.parametrize(
    "values", [[1, 2, 3, 4, 5], [1] * 5, [None, None, 1, 1, None], [1e20, 1e20, 2e20, 2e20, 1e20]]
)
def test_a_guessed_column_that_tells_no_baskets_is_left_alone(values):
    data = rs.read(pd.DataFrame(ORDER_LINES | {"order_id": values}))
    assert data.events.basket is None
    assert "basket" not in data.report.columns


def test_two_columns_of_baskets_break_no_file(caplog):
    both = {"invoice": [1, 1, 2, 2, 3], "order_id": [1, 2, 2, 2, 3]}
    assert rs.read(ORDER_LINES | both).report.columns["basket"] == "order_id"
    assert rs.read(ORDER_LINES | both | {"order_no": [1, 1, 1, 2, 3]}).events.basket is None
    assert "--basket-col" in caplog.text


def test_an_order_is_the_user_only_on_request():
    frame = {"order_id": [1, 1, 2, 2], "item": list("abac")}
    with pytest.raises(rs.DataError, match="no user column"):
        rs.read(frame)
    assert rs.read(frame, user_col="order_id").events.basket is None
    assert rs.read({"visit_id": [1], "item": [1]}).report.columns["user"] == "visit_id"


@pytest.mark.parametrize("column", ["step", "basket"])
def test_an_update_keeps_the_order_and_counts_no_row_twice(column):
    old = pd.DataFrame(ORDER_LINES | {column: [2, 1, 2, 3, 4]})
    new = pd.DataFrame({"user": "u", "item": list("bae"), column: [6, 5, 5]})
    data = appended(rs.read(old), new, {})
    assert ordered_items(data) == ["b", "ac", "d", "ae", "b"]
    for again in (old, new, pd.concat([new, old]), data.to_frame()):
        assert appended(data, again, {}) is data
    bare = appended(data, {"user": ["u", "u"], "item": ["z", "y"]}, {})
    assert ordered_items(bare)[-3:] == ["b", "z", "y"]


def test_steps_that_start_anew_follow_the_old_ones():
    new = {"user": ["u", "u"], "item": ["e", "a"], "step": [1, 0]}
    data = appended(rs.read(ORDER_LINES | {"step": [1, 0, 1, 2, 0]}), new, {})
    assert ordered_items(data) == ["b", "ac", "d", "a", "e"]
    assert appended(data, new, {}) is data


def test_rows_with_no_time_follow_the_last_basket():
    data = rs.read(ORDER_LINES | {"time": [1, 1, 2, 2, 3]})
    data = appended(data, {"user": ["u", "u"], "item": ["z", "y"]}, {})
    assert ordered_items(data) == ["ab", "cd", "z", "y"]
    assert "step" not in data.to_frame()


def test_a_frame_of_histories_goes_by_its_steps():
    rec = rs.fit(rs.SequenceTower(epochs=2, factors=8), shop_log()[["user", "item", "step"]])
    frame = pd.DataFrame({"item": ["i3", "i1", "i2"], "step": [3, 1, 2]})
    found, expected = (rec.recommend(histories=each) for each in (frame, [["i1", "i2", "i3"]]))
    pd.testing.assert_frame_equal(found, expected)


def test_steps_come_back_in_a_frame():
    frame = pd.DataFrame(ORDER_LINES | {"step": [2, 1, 2, 3, 4]})
    assert rs.read(frame).to_frame()["step"].tolist() == [2, 1, 2, 3, 4]


@pytest.mark.parametrize(
    "log",
    [
        SHOP[["user", "item", "time"]].assign(cart_id=SHOP["user"]),
        SHOP[["user", "item", "time"]].assign(order_no=SHOP["step"] % 2),
        SHOP[["user", "item"]].assign(invoice=np.where(SHOP["step"] % 2, "yes", "no")),
        visit_log().eval("cart_id = session"),
    ],
    ids=["a cart for each user", "numbers used again", "a flag", "a cart for each visit"],
)
def test_a_guessed_column_that_the_log_contradicts_is_left_alone(log, caplog):
    name = log.columns[-1]
    assert rs.read(log).events.basket is None
    assert f"{name!r} is not taken as the basket" in caplog.text
    assert rs.read(log, basket_col=name).events.basket is not None


def test_an_id_for_each_row_is_no_basket_though_a_row_is_there_twice():
    log = SHOP[["user", "item", "time"]].assign(transaction_id=np.arange(len(SHOP)))
    assert rs.read(pd.concat([log, log[:2]])).events.basket is None


def test_a_guess_from_a_sample_of_users_numbers_every_basket(monkeypatch):
    whole = rs.read(SHOP).events.basket
    monkeypatch.setattr("recsmith.io.events.SAMPLE_USERS", 5)
    assert np.array_equal(rs.read(SHOP).events.basket, whole)


def test_ids_of_digits_rank_as_numbers_and_keep_their_zeros():
    assert list(natural_ranks(pa.array(["10", "9", "10", "0"]))) == [3, 2, 3, 1]
    assert list(natural_ranks(pa.array(["10", "9", "009"]))) == [3, 2, 1]


def test_line_numbers_do_not_order_baskets():
    log = SHOP[["user", "item", "basket"]]
    numbered = log.assign(seq=log.groupby(["user", "basket"]).cumcount() + 1)
    assert fingerprint(rs.read(numbered)) == fingerprint(rs.read(log))
    assert rs.read(numbered, order_col="seq").has_steps
    assert rs.read(log.assign(step=SHOP["step"])).has_steps


def test_a_column_that_the_log_left_alone_is_no_basket_in_histories():
    log = visit_log().eval("cart_id = session")
    rec, visit = rs.fit(rs.NextItem(), log), log[log["session"] == "s7"]
    with_cart, without = (
        rec.recommend(histories=e) for e in (visit, visit.drop(columns="cart_id"))
    )
    pd.testing.assert_frame_equal(with_cart, without)
