"""Which form `auto` and `given` choose, and where `next_event` cuts."""

import numpy as np
import pandas as pd
import pytest
from samples import shop_log, visit_log

import recsmith as rs

SHOP, VISITS = shop_log(), visit_log()
BY_USER = VISITS.rename(columns={"session": "user"})
SITTINGS = pd.DataFrame(
    {"user": np.arange(3000) // 30, "item": np.arange(3000) % 47, "time": np.arange(3000) * 60}
)
MIDNIGHTS = VISITS.assign(time=86_400 * (VISITS.index // 60))  # the day changes in some visits
ONE_TIME_BUYERS = SHOP.assign(
    user=SHOP["user"].astype(str).where(SHOP["user"].factorize()[0] % 4 == 0, SHOP["basket"])
).astype({"user": str})


def columns(log, *names):
    return log[[log.columns[0], "item", *names]]


@pytest.mark.parametrize(
    ("log", "kind"),
    [
        (VISITS, "next_event"),
        (columns(VISITS, "step"), "next_event"),
        (columns(VISITS), "next_event"),
        (BY_USER, "next_event"),
        (SITTINGS, "by_time"),
        (SHOP, "by_time"),
        (ONE_TIME_BUYERS, "by_time"),
        (columns(MIDNIGHTS, "time"), "holdout"),
        (columns(SHOP, "step"), "last_basket"),
        (columns(SHOP, "basket"), "last_basket"),
        (columns(BY_USER, "step"), "leave_last"),
        (columns(SHOP), "holdout"),
        (columns(VISITS).assign(time=5), "holdout"),
        (columns(SHOP, "time").assign(user=SHOP["basket"]), "holdout"),
    ],
)
def test_auto_goes_by_the_shape_and_validates_alike(log, kind):
    split = rs.split.auto(log)
    assert split.recipe["split"] == split.validation.recipe["split"] == kind
    assert split.reason.endswith(".")
    assert split.in_order == (kind != "holdout")
    assert rs.evaluate(rs.Popular(), split).users > 5


def test_users_of_two_baskets_can_be_validated():
    split = rs.split.auto(columns(SHOP[SHOP["step"] < 2], "step"))
    assert split.recipe["split"] == "last_basket"
    assert len(split.validation.test) > 0


def test_next_event_keeps_visits_whole_where_that_adds_little():
    split = rs.split.next_event(VISITS, 0.105)
    assert (split.train.users.locate(split.test.users) < 0).all()
    assert split.train.events.time.max() < split.test.events.time.min()
    assert len(rs.split.next_event(SHOP).test) == len(rs.split.by_time(SHOP).test)


def test_without_times_the_latest_visits_go_by_step_then_id_then_row():
    def held(log):
        return set(rs.split.next_event(log, 0.001).test.users.to_list())

    backwards = columns(VISITS, "step")[::-1]
    assert held(backwards) == {"s299"}
    assert held(backwards.assign(step=np.arange(len(backwards)))) == {"s0"}
    assert held(columns(backwards)) == {"s0"}


@pytest.mark.parametrize("order", ["time", "step", "basket"])
@pytest.mark.parametrize("count", [1, 2])
def test_given_last_baskets_are_validated_on_as_many(order, count):
    late = SHOP["step"] > SHOP.groupby("user")["step"].transform("max") - count
    log = columns(SHOP, order)
    split = rs.split.given(log[~late], log[late])
    assert split.in_order
    assert split.validation.protocol == f"each user's last {['basket', '2 baskets'][count - 1]}"
    scattered = rs.split.given(log[::2], log[1::2])
    assert (scattered.in_order, scattered.validation.recipe["split"]) == (False, "holdout")


def test_given_steps_that_start_anew_follow_those_of_training():
    late = SHOP["step"] == SHOP.groupby("user")["step"].transform("max")
    log = columns(SHOP, "step")
    split = rs.split.given(log[~late], log[late].assign(step=0))
    assert split.in_order
    assert len(rs.split.last_basket(split.data).test) == late.sum()


@pytest.mark.parametrize("order", [["time"], ["step"], []])
def test_given_new_visits_are_asked_for_by_prefix(order):
    log, late = columns(VISITS, *order), VISITS["session"].str[1:].astype(int) >= 240
    split = rs.split.given(log[~late], log[late])
    assert rs.evaluate(rs.Popular(), split).cases == late.sum() - 60
    assert split.validation.recipe == {"split": "next_event", "test_share": 0.19}


def test_a_given_cut_in_time_is_validated_with_its_share_and_cold_newcomers():
    late = SHOP["time"] > SHOP["time"].quantile(0.75)
    validation = rs.split.given(SHOP[~late], SHOP[late]).validation
    assert validation.recipe["test_share"] == pytest.approx(0.25, abs=0.02)
    assert validation.revealed is None


@pytest.mark.parametrize("read_apart", [False, True])
def test_a_test_set_of_one_row_a_basket_keeps_its_baskets_and_is_rerun(tmp_path, read_apart):
    late = SHOP["step"] == SHOP.groupby("user")["step"].transform("max")
    log, train, test = columns(SHOP, "basket"), tmp_path / "train.csv", tmp_path / "test.csv"
    log[~late].to_csv(train, index=False)
    log[late].drop_duplicates("user").to_csv(test, index=False)
    split = rs.split.given(train, rs.read(test) if read_apart else test)
    assert (split.data.events.basket is None) == read_apart
    verdict = rs.compare(split, "popular", trials=1)
    verdict.save(tmp_path / "run")
    assert rs.rerun(tmp_path / "run")["popular"].metrics == verdict["popular"].metrics
