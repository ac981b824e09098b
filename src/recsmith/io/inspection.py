"""What is in a log, and what is wrong with it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith.arrays import Array
from recsmith.data import split
from recsmith.data.baskets import is_timed
from recsmith.data.catalogue import TITLE
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.report import ColumnFormat, ReadReport
from recsmith.data.timeline import DAY, format_time
from recsmith.errors import DataError
from recsmith.io.cells import GAP_MARKS
from recsmith.io.read import read

HEAD_SHARE = 0.1
# An ID stands out with this many times the events of the 99th percentile, and this share.
OUTLIER_FACTOR, OUTLIER_SHARE = 8, 0.01
MANY_REPEATS = 0.15
PLACEHOLDERS = [*GAP_MARKS, "guest", "anonymous", "unknown", "undefined", "test", "-1"]


@dataclass(frozen=True)
class Inspection:
    """Shares run from 0 to 1. The cold shares are of the test events of `split.auto`."""

    rows: int
    layout: str
    columns: dict[str, str]
    formats: dict[str, ColumnFormat]
    dropped: dict[str, int]
    events: int
    users: int
    items: int
    pairs: int
    density: float
    first_time: str | None
    last_time: str | None
    days: float | None
    repeat_share: float
    median_items_per_user: float
    median_users_per_item: float
    head_share: float
    single_user_item_share: float
    cold_user_share: float | None
    cold_item_share: float | None
    warnings: list[str]

    @property
    def has_many_repeats(self) -> bool:
        return self.repeat_share >= MANY_REPEATS

    def __str__(self) -> str:
        report = ReadReport(
            self.rows, self.columns, self.dropped, formats=self.formats, layout=self.layout
        )
        lines = {
            "Columns": report.describe_columns(),
            "Rows": f"{self.rows:,} read, {self.events:,} kept",
            "Dropped": report.describe_dropped() or "none",
            "Size": f"{self.users:,} users x {self.items:,} items, {self.pairs:,} distinct pairs",
            "Sparsity": f"{1 - self.density:.3%} of the matrix is empty",
            "Time": f"{self.first_time} to {self.last_time} ({self.days:,.0f} days)"
            if self.first_time
            else "none",
            "Repeats": f"{self.repeat_share:.1%} of events repeat an earlier pair",
            "Medians": f"{self.median_items_per_user:g} items a user, "
            f"{self.median_users_per_item:g} users an item",
            "Long tail": f"the top {HEAD_SHARE:.0%} of items hold "
            f"{self.head_share:.0%} of the pairs; "
            f"{self.single_user_item_share:.0%} of items have one user",
        }
        if self.cold_user_share is not None:
            lines["Cold"] = (
                f"of held-out events, {self.cold_user_share:.1%} are by new users "
                f"and {self.cold_item_share:.1%} on new items"
            )
        labelled = [*lines.items(), *(("Suspicious", warning) for warning in self.warnings)]
        return "\n".join(f"{label:<11} {text}" for label, text in labelled)


def inspect(source: Any, *, threads: int | None = None, **options: Any) -> Inspection:
    """Describe a log: its size, its long tail, what reading dropped, and what looks wrong.

    Args:
        source: `Interactions`, or anything that `read` takes.
        threads: CPU threads for reading; all by default.
        **options: Those of `read`.

    Returns:
        The figures and warnings. Printed, they are the summary of `recsmith inspect`.

    Raises:
        DataError: The source cannot be read, could be read in two ways, or leaves no event.
        SettingError: An option is unknown, or has a value that it cannot take.

    Example:
        >>> import recsmith as rs
        >>> found = rs.inspect({"user": [1, 1, 2, 2], "item": ["tea", "tea", "tea", "jam"]})
        >>> found.events, found.pairs, found.repeat_share
        (4, 3, 0.25)
    """
    data = source if isinstance(source, Interactions) else read(source, threads=threads, **options)
    (users, items), pairs, time = data.shape, len(data.pairs.indices), data.events.time
    counts = np.sort(data.item_counts)[::-1]
    cold_users, cold_items = _cold_shares(data)
    return Inspection(
        rows=data.report.rows,
        layout=data.report.layout,
        columns=data.report.columns,
        formats=data.report.formats,
        dropped=data.report.dropped,
        events=len(data),
        users=users,
        items=items,
        pairs=pairs,
        density=pairs / (users * items),
        first_time=None if time is None else format_time(time.min()),
        last_time=None if time is None else format_time(time.max()),
        days=None if time is None else float(np.ptp(time) / DAY),
        repeat_share=1 - pairs / len(data),
        median_items_per_user=float(np.median(data.pairs.lengths)),
        median_users_per_item=float(np.median(counts)),
        head_share=float(counts[: max(1, int(HEAD_SHARE * items))].sum() / pairs),
        single_user_item_share=float((counts == 1).mean()),
        cold_user_share=cold_users,
        cold_item_share=cold_items,
        warnings=list(_warnings(data)),
    )


def _cold_shares(data: Interactions) -> tuple[float | None, float | None]:
    try:
        parts = split.auto(data)
    except DataError:
        return None, None
    train, test = parts.train, parts.test
    new_users, new_items = train.users.locate(test.users) < 0, train.items.locate(test.items) < 0
    return float(new_users[test.events.user].mean()), float(new_items[test.events.item].mean())


def _warnings(data: Interactions) -> Iterator[str]:
    yield from _odd_ids("user", data.users, data.events.user)
    yield from _odd_ids("item", data.items, data.events.item)
    yield from _odd_codes(data)
    if (lonely := (data.pairs.lengths <= 1).mean()) > 0.5:
        yield f"{lonely:.0%} of users have one item, and teach nothing about what goes together."
    if (time := data.events.time) is not None:
        if not is_timed(data):
            yield "All or nearly all events have the same time, so there can be no split by time."
        low, high = np.quantile(time, [0.01, 0.99])
        margin = max(high - low, 365 * DAY)
        if strays := int(((time < low - margin) | (time > high + margin)).sum()):
            yield (
                f"{strays:,} events lie far outside {format_time(low)[:10]} to "
                f"{format_time(high)[:10]}, "
                "and are probably misdated."
            )


def _odd_ids(kind: str, ids: Ids, events: Array) -> Iterator[str]:
    texts = pd.Series(ids.values.cast(pa.large_string()), dtype="str")
    folded = texts.str.strip().str.casefold()
    for how, keys in (("letter case or spaces", folded), ("leading zeros", texts.str.lstrip("0"))):
        alike = texts[keys.duplicated(keep=False)]
        if len(alike):
            example = " and ".join(map(repr, sorted(alike[keys == keys[alike.index].min()])))
            yield f"{len(alike):,} {kind} IDs differ from another only in {how}, such as {example}."
    counts = np.bincount(events, minlength=len(ids))
    for at in np.flatnonzero(folded.isin(PLACEHOLDERS)):
        yield (
            f"The {kind} {texts[at]!r}, in {counts[at]:,} events, looks like a placeholder; "
            "drop it with --where."
        )
    others = np.sort(counts)[: max(1, min(len(counts) - 1, int(0.99 * len(counts))))]
    bar = max(OUTLIER_FACTOR * others[-1], OUTLIER_SHARE * len(events))
    for at in [at for at in np.argsort(-counts)[:3] if counts[at] > bar]:
        yield (
            f"The {kind} {texts[at]!r} is in {counts[at]:,} events "
            f"({counts[at] / len(events):.1%}), "
            f"where 99% of {kind}s have at most {others[-1]:,}."
        )


def _odd_codes(data: Interactions) -> Iterator[str]:
    """Among numbered products, a code with no digit is often postage, a fee or a discount."""
    texts = pd.Series(data.items.values.cast(pa.large_string()), dtype="str")
    odd = np.flatnonzero(~texts.str.contains(r"\d"))
    if 0 < len(odd) <= 0.01 * len(texts):
        odd = odd[np.argsort(-data.item_counts[odd], kind="stable")][:5]
        names = [repr(texts[at]) for at in odd]
        if data.catalogue is not None and TITLE in data.catalogue.attributes.column_names:
            titles = data.catalogue.attributes_of(data.items)[TITLE].take(odd).to_pylist()
            names = [
                f"{name} ({title})" if title else name
                for name, title in zip(names, titles, strict=True)
            ]
        yield f"These item codes have no digit, and may not be products: {', '.join(names)}."
