"""Twelve hard cases, each written once for any library.

A case takes a `Subject` and says whether what came back is right. An exception counts as a clear
refusal if its type or message matches the words of the case.
"""

import re
import resource
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from formulas import FORMULAS

USERS, ITEMS = 60, 25
CASES = {}


def case(title, refusal):
    def register(check):
        CASES[title] = check, refusal
        return check

    return register


def outcome(title, subject):
    """right, refused, wrong, unclear error or n/a; and the error, if there was one."""
    check, refusal = CASES[title]
    try:
        right = check(subject)
    except NotImplementedError:
        return "n/a", ""
    except Exception as error:
        said = f"{type(error).__name__}: {error}"
        return "refused" if refusal and re.search(refusal, said, re.I) else "unclear error", said
    return "right" if right else "wrong", ""


def small_log():
    """Generated, and skewed so that a transposed matrix shows."""
    chances = np.linspace(0.6, 0.1, ITEMS)
    users, items = np.nonzero(np.random.default_rng(0).random((USERS, ITEMS)) < chances)
    return pd.DataFrame({"user": [f"u{n}" for n in users], "item": [f"i{n}" for n in items]})


def with_rows(log, users, items):
    return pd.concat([log, pd.DataFrame({"user": users, "item": items})], ignore_index=True)


def is_sound(listed, log, user):
    """Some items, each once, all of them new to the user, with finite scores."""
    items, scores = [item for item, _ in listed], [score for _, score in listed]
    new = set(log["item"]) - set(log["item"][log["user"] == user])
    return 0 < len(items) == len(set(items) & new) and np.isfinite(scores).all()


def are_alike(one, other):
    return dict(one).keys() == dict(other).keys() and np.allclose(
        [score for _, score in one], [score for _, score in other], rtol=1e-3, atol=1e-6
    )


@case("k above the candidates", r"\bk\b|cutoff|too (many|large)")
def k_above_the_candidates(subject):
    log = small_log()
    return is_sound(subject.fit(log).recommend("u0", ITEMS - 1), log, "u0")


@case("A user who has everything", r"no (items|candidates)|all items")
def a_user_who_has_everything(subject):
    log = small_log()
    return subject.fit(with_rows(log, "all", log["item"].unique())).recommend("all", 5) == []


@case("Duplicate rows", r"duplicate|repeat")
def duplicate_rows(subject):
    log = small_log()
    repeated = log.loc[log.index.repeat(1 + 2 * (log.index % 3 == 0))].reset_index(drop=True)
    return are_alike(*(subject.fit(each).recommend("u0", 5) for each in (log, repeated)))


@case("A NaN weight", r"\bnans?\b|finite")
def a_nan_weight(subject):
    log = small_log()
    log = log.assign(weight=np.where(log.index == 1, np.nan, 1.0))
    listed = subject.fit(log).recommend("u0", 5)
    return is_sound(listed, log.dropna(), "u0") and len({score for _, score in listed}) > 1


@case("A null ID", r"null|missing|\bnans?\b")
def a_null_id(subject):
    log = small_log()
    gaps = with_rows(
        log, [None] * 5 + [f"u{n}" for n in range(1, 41)], [*log["item"][:5]] + [None] * 40
    )
    return are_alike(*(subject.fit(each).recommend("u0", 5) for each in (log, gaps)))


@case("007 and 7", None)
def leading_zeros(subject):
    log = small_log().replace({"u0": "007", "u1": "7", "i23": "007", "i24": "7"})
    log = log[~(log["user"].isin(["007", "7"]) & log["item"].isin(["007", "7"]))]
    log = with_rows(log, ["007", "7"], ["007", "7"])
    model = subject.fit(log)
    for user, other in (("007", "7"), ("7", "007")):
        listed = model.recommend(user, ITEMS - (log["user"] == user).sum())
        if not (is_sound(listed, log, user) and other in dict(listed)):
            return False
    return True


@case("An unknown user", r"stranger|unknown|cold|not (found|in)")
def an_unknown_user(subject):
    log = small_log()
    listed = subject.fit(log).recommend("stranger", 5)
    return listed == [] or is_sound(listed, log, "stranger")


@case("An unknown item", r"novelty|unknown|cold|not (found|in)")
def an_unknown_item(subject):
    model = subject.fit(small_log())
    best = model.recommend("u0", 1)
    return are_alike(model.recommend("u0", 2, among=[best[0][0], "novelty"]), best)


@case("200,000 items in 8 GB", r"memory|allocate")
def many_items(subject):
    """This caps the process for good."""
    resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
    random, items = np.random.default_rng(0), 200_000
    item = np.append(np.arange(items), items * random.random(items) ** 3).astype(int)
    log = pd.DataFrame({"user": random.integers(20_000, size=len(item)), "item": item})
    log = log.drop_duplicates().astype(str)
    return is_sound(subject.fit(log).recommend("0", 10), log, "0")


@case("A truncated model", r"truncat|damaged|corrupt|ran out of input|not a zip")
def a_truncated_model(subject):
    with tempfile.TemporaryDirectory() as folder:
        subject.fit(small_log()).save(Path(folder) / "model")
        files = (path for path in Path(folder).rglob("*") if path.is_file())
        largest = max(files, key=lambda path: path.stat().st_size)
        largest.write_bytes(largest.read_bytes()[: largest.stat().st_size // 2])
        subject.load(Path(folder) / "model")
    return False


@case("The closed form", None)
def the_closed_form(subject):
    if subject.formula not in FORMULAS:
        raise NotImplementedError
    log = small_log()
    x = pd.crosstab(log["user"], log["item"])
    scores = pd.DataFrame(FORMULAS[subject.formula](x.to_numpy(float)), x.index, x.columns)
    listed = dict(subject.fit(log).recommend("u0", 5))
    return np.allclose([*listed.values()], scores.loc["u0", [*listed]], rtol=1e-3) and np.allclose(
        [*listed.values()], scores.loc["u0", x.loc["u0"] == 0].nlargest(5), rtol=1e-3
    )


@case("The same seed twice", None)
def the_same_seed_twice(subject):
    first, second = (subject.fit(small_log(), seed=7).recommend("u0", 5) for _ in range(2))
    return first == second
