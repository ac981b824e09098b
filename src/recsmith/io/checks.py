"""Whether the users and items that were read look like those of a log."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Array, Indices, Mask
from recsmith.data.ids import Ids
from recsmith.io import columns
from recsmith.io.catalogue import TOTAL
from recsmith.io.sample import MIN_ROWS, Sample, flag
from recsmith.runtime.options import log

# What exports write where a cell has no value, and what shops call customers whom they do not know.
NULLS = ["NULL", "null", "\\N", "(not set)", "undefined", "nan", "NaN", "<NA>", "#N/A"]
GUESTS = (
    r"(?i)-1|[0-]+|n/?a|none|null|unknown|anon(ymous)?.{0,9}|guest( ?(user|customer|checkout))?"
    r"|walk.?in.*|cash( ?(sale|customer))?|no ?customer|not logged in|\?"
)
# A placeholder has this many times the rows of the next user, or a word that of the mean user.
GUEST_FACTOR = 3
# Any other user is in doubt with this share of the rows, and this many times those of the next.
MAX_USER_SHARE, MAX_USER_FACTOR = 0.15, 5
MIN_UNIQUE_ROWS = 50
COUNTED_ROWS = 100_000
OUTER_ROWS = (0, 1, -3, -2, -1)
# What a second row of a header says: the rest of a name, a type, or just a line.
LABEL = r"(?i)id|name|no\.?|[-=]{2,}|(u|big)?int(eger|\d*)|str(ing)?|text|object|varchar.*"


def nulls(ids: Ids) -> list[str]:
    """A word such as NULL is a gap if it stands alone among IDs that are codes."""
    if pa.types.is_integer(ids.values.type) or len(ids) < MIN_ROWS / 2:
        return []
    found = [word for word, at in zip(NULLS, ids.find(NULLS), strict=True) if at >= 0]
    if not found:
        return []
    words = ~pd.Series(ids.values, dtype="str").str.contains(r"[\d@]")
    return found if words.sum() == len(found) else []


def no_items(ids: Ids, item: Indices) -> list[str]:
    """0 or -1, if it lies apart from the other IDs and has far more rows than any."""
    *marks, one = ids.find(["-1", "0", "1"])
    marks = [at for at in (marks if one < 0 else marks[:1]) if at >= 0]
    if not marks or len(ids) < MIN_ROWS / 2:
        return []
    counts = _counts(ids, item)
    bar = max(GUEST_FACTOR * np.delete(counts, marks).max(), MIN_ROWS)
    return [str(ids.values[at]) for at in marks if counts[at] > bar]


def guests(ids: Ids, user: Indices, sample: Sample, name: str) -> list[str]:
    """The IDs that stand for many people. If one may do so and has no such name, this asks."""
    if len(ids) < MIN_ROWS / 2:
        return []
    counts = _counts(ids, user)
    top = np.argpartition(-counts, min(MIN_ROWS, len(ids) - 1))[:MIN_ROWS]
    top = top[np.argsort(-counts[top])]
    texts = np.array([str(each) for each in ids.listed(top)])
    is_mark = np.array([text in NULLS or bool(re.fullmatch(GUESTS, text)) for text in texts])
    others = np.append(counts[top[~is_mark]], [0, 0])
    # Where users are numbered from 0, that one may well be the busiest.
    for_zero = (MAX_USER_FACTOR if ids.find(["1"])[0] >= 0 else GUEST_FACTOR) * others[0]
    for_words = GUEST_FACTOR * counts.sum() / max(np.count_nonzero(counts), 1)
    bar = np.where(texts == "0", for_zero, for_words)
    found = is_mark & (counts[top] > bar) & (counts[top] >= MIN_ROWS / 2)
    (first, second), total = np.append(counts[top[~found]], [0, 0])[:2], counts.sum()
    if first > max(MAX_USER_SHARE * total, MAX_USER_FACTOR * second, MIN_ROWS):
        who = str(texts[~found][0])
        doubt = f"The user {who!r} has {first / total:.0%} of all rows"
        readings = {"it stands for many people": flag("guests", who), "it is one": "--guests none"}
        if name != "user":  # which is a name that someone chose for the column
            raise sample.question(doubt, readings, [name])
        log.warning("%s; if it stands for many people, pass %s.", doubt, flag("guests", who))
    return [str(text) for text in texts[found]]


def label_rows(users: Ids, user: Indices, item: Indices) -> Mask:
    """More rows of a header, and totals: at either end, with a user and an item of their own."""
    found = np.zeros(len(user), bool)
    for row in OUTER_ROWS if len(user) >= MIN_ROWS else ():
        text = str(users.values[user[row]]) if min(user[row], item[row]) >= 0 else ""
        if re.fullmatch(LABEL, text) or re.match(TOTAL, text) or columns.is_usual(text):
            found[row] = all(np.count_nonzero(each == each[row]) == 1 for each in (user, item))
    return found


def require_plausible(
    ids: Ids, n_rows: int, sample: Sample, roles: dict[str, str], role: str
) -> None:
    """For a column that was not named by an option, and that is not just called user or item."""
    cells = sample[name := roles[role]]
    if name == role or len(cells.column) < MIN_ROWS:
        return
    is_scale = len(ids) <= 6 and n_rows >= MIN_UNIQUE_ROWS and cells.share(r"-?\d") == 1
    others = (sample[each] for each in sample.names if each not in roles.values())
    is_scale = is_scale and any(each.could_be_ids for each in others)
    if cells.are_dates or cells.are_clock_times:
        doubt = "holds dates or times"
    elif (
        role == "item"
        and len(ids) == n_rows
        and (n_rows >= MIN_UNIQUE_ROWS or cells.are_row_numbers)
    ):
        doubt = "has another value in every row"
    elif role == "item" and len(ids) == 1:
        doubt = "has the same value in every row"
    elif role == "item" and columns.tier(name, role) is None and (cells.are_measures or is_scale):
        doubt = "looks like ratings or amounts"
    else:
        return
    readings = {
        "it is another column": f"--{role}-col NAME",
        "that is right": flag(f"{role}-col", name),
    }
    raise sample.question(
        f"The {role} would be the column {name!r}, which {doubt}", readings, [name]
    )


def _counts(ids: Ids, positions: Indices) -> Array:
    """The rows of each ID, among evenly spaced ones."""
    some = positions[:: len(positions) // COUNTED_ROWS + 1]
    return np.bincount(some + 1, minlength=len(ids) + 1)[1:]
