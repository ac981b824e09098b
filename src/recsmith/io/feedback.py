"""Which rows speak for an item: scales of ratings, and the words for events and statuses."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Array, Doubles, Floats, Mask
from recsmith.data.history import Events
from recsmith.errors import DataError
from recsmith.io import columns
from recsmith.io.cells import distinct_texts, encode
from recsmith.io.sample import MIN_ROWS, MOSTLY, Cells, Sample, flag

# The top and the middle of the usual scales: thumbs, stars, points and per cent.
SCALES = ((1, 0.5), (5, 3.0), (10, 5.5), (100, 50.0))
FAR_MARKS = (99, -99, 999, -999)
# Likes that are rarer than this may be a mark on a few rows, and the other rows no dislikes.
MIN_LIKED_SHARE = 0.5
# The ratings of a log in which only the types of events tell dislikes.
DISLIKED, SEEN, LIKED = 0, 1, 2

# These are matched in lower case, and without spaces or punctuation.
DEGREE = "(super|strongly|really|very|somewhat)?"
LIKE = (
    rf"{DEGREE}(liked?|loved?|positive)(it)?|(thumbs?)?up|upvoted?|favou?rited?|fav|recommended"
    r"|swiped?right|👍"
)
DISLIKE = (
    rf"{DEGREE}((dis|not|didnot)liked?|hated?|negative)(it)?|(thumbs?)?down|downvoted?|hide|hidden"
    r"|not(interested|recommended)|swiped?left|👎"
)
YES, NO = "true|t|yes|y|good", "false|f|no|n|bad"
STARS = r"(?i)^(\d+(?:[.,]\d+)?) ?(?:stars?|%|(?:/|out of) ?\d+(?: stars)?)$"
# Events that undo another or only say what was shown, and lines of an order that are no goods.
NO_INTEREST = (
    r".*(remove|refund|cancel|impression|dismiss).*|(order)?(return(ed)?|skip(ped)?)"
    r"|un(like|favou?rite|follow|save|subscribe)d?|void(ed)?|deleted?.*|view(itemlist|promotion)"
    r"|listviewed|shipping(line)?|tax|fee|coupon"
)
INTEREST = (
    r".*(view|click|cart|purchas|order|checkout|wish|watch|play|payment|transaction).*"
    r"|buy|pv|sale|read|rated?|rating|star|shared?|saved?|listen|download|comment|follow|detail"
)
UNDONE = (
    r"(wc|order|fully|payment)?(refund(ed)?|returned|void(ed)?|cancell?ed|failed|declined|denied"
    r"|abandoned|rejected|expired|fraud|chargeback|trash|(checkout)?draft|incomplete|unavailable)"
    r"|storniert|erstattet|annul(e|ad[oa])?|rembours(e)?|cancelad[oa]|reembolsad[oa]"
)
# A flag of another name, such as is_mobile, is no opinion.
OPINION = re.compile("like|love|good|happy|enjoy|satisf|recommend|again|positive|interest|^y$")


def known_share(cells: Cells) -> float:
    """Of the cells, those that are a usual word for a type of event."""
    words = _verbs(cells.values)
    known = words.str.fullmatch(f"{LIKE}|{DISLIKE}|{NO_INTEREST}|{INTEREST}")
    return float(known.mean()) if len(words) else 0.0


def event_kinds(column: pa.ChunkedArray) -> tuple[Mask, Mask, Mask]:
    """The rows whose type is a like, a dislike, or no sign of interest."""
    coded = encode(column)
    words = _verbs(distinct_texts(coded))
    like, dislike, other = (
        coded.spread(words.str.fullmatch(kind).to_numpy(bool), False)
        for kind in (LIKE, DISLIKE, NO_INTEREST)
    )
    return like, dislike, other


def are_undone(column: pa.ChunkedArray, name: str) -> Mask:
    """By a status such as "refunded", a flag such as "cancelled", or an amount below 0."""
    coded = encode(column)
    texts = distinct_texts(coded)
    if columns.AMOUNT.fullmatch(columns.plain(name)):
        return coded.spread(texts.str.match(r"\D*[-(].*[1-9]").to_numpy(bool), False)
    undone = _words(texts).str.fullmatch(UNDONE)
    if re.search(columns.UNDONE, columns.plain(name)):
        is_set = texts.str.contains("[1-9]") & ~texts.str.match("-|0001-")  # or Go's empty date
        undone |= is_set | _words(texts).str.fullmatch(YES)
    return coded.spread(undone.to_numpy(bool), False)


def from_words(column: pa.ChunkedArray) -> Doubles | None:
    """Ratings such as "4 stars" as 4, and "up" and "down" as 1 and 0, if that is what they are."""
    if not _are_words(Cells(column[:: len(column) // 1000 + 1])):
        return None
    coded = encode(column)
    return coded.spread(_spelled(distinct_texts(coded)), np.nan)


def tells_dislikes(name: str) -> bool:
    """Whether 1 in this column is the low rating."""
    return bool(re.fullmatch(columns.DISLIKED, columns.plain(name)))


def is_scale(sample: Sample, name: str) -> bool:
    """Whether a column could hold ratings. One without a name has to vary, too."""
    cells, is_named = sample[name], columns.tier(name, "rating") is not None
    if _are_words(cells):
        return True
    numbers, top = cells.numbers, 100 if columns.plain(name) in ("score", "grade") else 10
    fits = (np.abs(numbers) <= top) & ((numbers * 2 % 1 == 0) | (not is_named))
    return len(numbers) > 0 and fits.mean() > 0.995 and (is_named or cells.n_distinct > 1)


def look_like_opinions(cells: Cells, name: str) -> bool:
    """Five stars of which most are high, thumbs, or yes and no under a name that suggests it."""
    if len(cells.column) < MIN_ROWS or len(numbers := cells.numbers) == 0:
        return False
    values = set(np.unique(numbers))
    if len(values) > 2 and values <= {1, 2, 3, 4, 5}:
        return bool((numbers > 3).mean() > 0.55)
    if values == {0, 1} or cells.mostly(f"(?i){YES}|{NO}"):
        return cells.n_distinct > 1 and bool(OPINION.search(columns.plain(name)))
    return values == {-1, 1} or (_are_words(cells) and cells.n_distinct > 1)


def rating_question(sample: Sample, name: str, doubt: str) -> DataError:
    readings = {
        "it holds ratings": flag("rating-col", name),
        "every row counts": "--rating-col none",
    }
    return sample.question(doubt, readings, [name])


def are_ratings(sample: Sample, name: str, owners: Sequence[Cells]) -> bool:
    """Rather than counts, which are mostly 1, or a property of the `owners`: users and items."""
    cells, tier = sample[name], columns.tier(name, "rating")
    if len(cells.column) < MIN_ROWS or tells_dislikes(name):
        return True
    numbers = cells.numbers
    may_be_property = (numbers * 2 % 1 > 0).any() or (tier != 0 and cells.n_distinct > 2)
    if may_be_property and any(each.determine(cells, exactly=True) for each in owners):
        return False
    if tier == 0 or len(numbers) == 0:
        return True
    if tier == 2:
        liked = (numbers == 1) | _words(cells.values).str.fullmatch(f"{LIKE}|{YES}")
        if liked.mean() < MIN_LIKED_SHARE:
            raise rating_question(sample, name, f"Under half of the rows are liked by {name!r}")
    values, counts = np.unique(numbers, return_counts=True)
    if values[0] == 1 and counts.argmax() == 0 and not (values % 1).any():
        if len(values) == 1 or (counts[0] > len(numbers) / 2 and (np.diff(counts[:3]) < 0).all()):
            return False
        is_clear = values[1] > 2 or counts[-1] > min(counts[1], counts[0] / 2)  # counts tail off
    else:
        is_clear = not values[-1] > (1 if tier == 3 else 10) or look_like_opinions(cells, name)
    if is_clear:
        return True
    raise rating_question(sample, name, f"The numbers in {name!r} could be ratings or counts")


def unrated_value(ratings: Doubles, sample: Sample, name: str) -> float | None:
    """The value that stands for "not rated", such as -1 or a frequent 0 beside 1 to 10."""
    if len(ratings) < MIN_ROWS:
        return None
    least, most = float(ratings.min()), float(ratings.max())
    if not (least in (-1, 0) or least in FAR_MARKS or most in FAR_MARKS) or most <= 2:
        return None
    mark = most if most in FAR_MARKS else least
    rest = ratings[ratings != mark]
    if len(rest) == 0 or np.abs(rest).max() > 10:
        return None
    if mark == -1:
        return mark if rest.min() >= 0 else None
    if mark == 0:  # as a rating, it would be about as rare as the next ones
        n_marks, n_low = len(ratings) - len(rest), np.count_nonzero(rest <= 0.4 * most)
        if n_marks < 1.5 * np.count_nonzero(rest <= 1) + MIN_ROWS / 2:
            return None
        if n_low and n_marks > 3 * n_low:
            return mark
    readings = {"such rows are events without a rating": f"--unrated {mark:g}"}
    if mark == 0:
        readings["it is the lowest rating"] = "--unrated none"
    else:
        readings["they are no events"] = flag("where", f"{name}!={mark:g}")
    raise sample.question(f"{mark:g} in {name!r} may stand for 'not rated'", readings, [name])


def default_min_rating(ratings: Floats, name: str) -> float:
    """The lowest rating above the middle of the smallest usual scale that holds them all."""
    least, most = float(ratings.min()), float(ratings.max())
    middle = (
        0.0
        if least < 0 and most <= -2 * least
        else next((m for top, m in SCALES if most <= top), None)
    )
    if middle is None or most <= middle:
        raise DataError(
            f"Cannot tell which ratings in {name!r}, from {least:g} to {most:g}, are likes; "
            "give the lowest with --min-rating, or ignore them with --rating-col none."
        )
    for step in (1, 0.5):
        if not (ratings % step).any():
            return float((middle // step + 1) * step)
    return float(str(ratings.min(where=ratings > middle, initial=most)))


def overruled(events: Events, low: Mask, rated: Mask, kept: Mask) -> Mask:
    """The `kept` rows that are on the other side from their pair's latest `rated` row.

    Rows give the order where nothing else does. Of a like and a dislike at once, the dislike wins.
    """
    result = np.zeros(len(events), bool)
    pair = events.user.astype(np.int64) << 32
    pair |= events.item.astype(np.uint32) << 1
    sides = np.sort(pair | low)  # the last bit tells the sides of a pair apart
    disputed = sides[:-1][sides[1:] ^ sides[:-1] == 1]
    if len(disputed) == 0:
        return result
    rows = np.flatnonzero(kept & pd.Index(pair).isin(disputed))
    keys: list[Array] = [
        each[rows] for each in (events.basket, events.step, events.time) if each is not None
    ]
    rows = rows[np.lexsort([low[rows], *(keys or [rows]), rated[rows], pair[rows]])]
    is_last = np.diff(pair[rows], append=-1) != 0
    result[rows] = low[rows] != low[rows[is_last]][np.cumsum(is_last) - is_last]
    return result


def _are_words(cells: Cells) -> bool:
    if len(cells.numbers) == 0 or np.isfinite(cells.numbers).mean() > 0.5:
        return False
    is_known = np.isfinite(_spelled(cells.values)) | (_words(cells.values) == "neutral")
    return bool(is_known.mean() > MOSTLY)


def _spelled(texts: "pd.Series[str]") -> Doubles:
    words = _words(texts)
    stars = pd.to_numeric(texts.str.extract(STARS)[0].str.replace(",", "."))
    kinds = [words.str.fullmatch(kind) for kind in (f"{LIKE}|{YES}", f"{DISLIKE}|{NO}")]
    drawn = texts.str.count("[★⭐]").to_numpy(float)
    return np.select([*kinds, drawn > 0], [1.0, 0.0, drawn], stars.to_numpy(float))


def _verbs(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Types of event without their object, as "liked" of video_liked."""
    return _words(texts).str.replace(f"^{columns.ITEM}|{columns.ITEM}$", "", regex=True)


def _words(texts: "pd.Series[str]") -> "pd.Series[str]":
    return texts.str.lower().str.replace("[^a-z👍👎]", "", regex=True)
