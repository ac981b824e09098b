"""The options of `read`. The CLI derives its flags and their help from these fields."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

from recsmith.errors import SettingError, suggest
from recsmith.runtime.files import describe_source
from recsmith.runtime.options import option, require_count
from recsmith.runtime.urls import redact

LAYOUTS = ("events", "orders", "nested", "lists", "baskets", "histories", "matrix", "blocks")


def as_sources(tables: Any) -> list[Any]:
    """One table or a list of them, as a list."""
    sources = list(tables) if isinstance(tables, list | tuple) else [tables]
    if not sources:
        raise SettingError("The list of tables is empty; give at least one, or None.")
    return sources


def _plain(value: Any) -> Any:
    if isinstance(value, Real):
        return float(value)
    return dict(value) if isinstance(value, Mapping) else str(value)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    sql: str | None = option(
        None, "A query that selects the events. Over a file, the file is the table 'log'."
    )
    layout: str | None = option(
        None, f"The shape of the log, if unclear: {', '.join(LAYOUTS[:-1])} or {LAYOUTS[-1]}."
    )
    user_col: str | None = option(None, "The column of users: its name, or its number from 1.")
    item_col: str | None = option(None, "The column of items.")
    time_col: str | None = option(None, "The column of times; 'none' ignores it.")
    clock_col: str | None = option(None, "The column of times of day, beside one of dates.")
    order_col: str | None = option(
        None, "The column that numbers each user's events, where times do not order them."
    )
    basket_col: str | None = option(
        None, "The column of orders or baskets, whose events have no order; 'none' ignores it."
    )
    rating_col: str | None = option(None, "The column of ratings; 'none' ignores it.")
    quantity_col: str | None = option(
        None, "Rows with 0 or less here are returns; 'none' keeps them."
    )
    weight_col: str | None = option(None, "Weigh pairs by the sum of this column, not as 1.")
    title_col: str | None = option(None, "The log's column of item titles; 'none' ignores it.")
    event_col: str | None = option(None, "The column of event types; 'none' ignores it.")
    status_col: str | None = option(
        None, "Rows that are refunded or cancelled here are dropped; 'none' keeps them."
    )
    event_weights: Mapping[str, float] | str | None = option(
        None, "Weights by event type, as view=1,cart=3,purchase=5. Other types are dropped."
    )
    where: Sequence[str] | str | None = option(
        None, "Keep rows that meet a condition, as Country=France|Spain or 'UnitPrice>0'."
    )
    min_rating: float | None = option(
        None, "The lowest rating that is a like; by default, those above the middle of the scale."
    )
    unrated: str | None = option(
        None, "The rating that means 'not rated', such as 0, if unclear; 'none' if there is none."
    )
    guests: str | None = option(
        None, "User IDs that stand for many people, as 0,walk-in; 'none' keeps every user."
    )
    min_per_user: int = option(0, "Drop users with fewer items, until none is left to drop.")
    min_per_item: int = option(0, "Drop items with fewer users, until none is left to drop.")
    items: Any = option(None, "A table of items, with titles and features. Several are joined.")
    users: Any = option(None, "A table of users, with features. Several are joined.")
    items_key: str | None = option(None, "The column of IDs in the table of items, if unclear.")
    users_key: str | None = option(None, "The column of IDs in the table of users, if unclear.")
    kinds: Mapping[str, str] | str | None = option(
        None,
        "What columns of those tables hold, as zip=category,url=ignore. Also number, tags, text, "
        "image and vector.",
    )
    text_model: str | None = option(
        None, "A sentence-transformers model, by name or folder, in place of TF-IDF."
    )
    image_model: str | None = option(
        None, "The vision model for image files, by name or folder; without one they are unused."
    )
    header: bool | None = option(None, "Whether the first row names the columns, if unclear.")
    day_first: bool | None = option(None, "Whether 01/02/2024 is 1 February, if unclear.")
    decimal: str | None = option(None, "The decimal mark, . or , if unclear.")

    def __post_init__(self) -> None:
        require_count("min_per_user", self.min_per_user, least=0)
        require_count("min_per_item", self.min_per_item, least=0)
        if self.layout not in (None, *LAYOUTS):
            raise SettingError(
                f"There is no layout {self.layout!r}; {suggest(str(self.layout), LAYOUTS)}"
            )
        if not re.fullmatch(r"None|none|-?\d+(\.\d+)?", str(self.unrated)):
            raise SettingError(f"unrated must be a number or 'none', not {self.unrated!r}.")
        if self.decimal not in (None, ".", ","):
            raise SettingError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if not (self.min_rating is None or isinstance(self.min_rating, Real)):
            raise SettingError(f"min_rating must be a number, not {self.min_rating!r}.")

    def named_columns(self) -> dict[str, str]:
        """The columns that were asked for, by role."""
        given = {name[:-4]: value for name, value in vars(self).items() if name.endswith("_col")}
        return {role: str(name) for role, name in given.items() if name is not None}

    def changed(self) -> dict[str, Any]:
        """Those that are not the default, as they are. Unlike `given`, a URL keeps its password."""
        return {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}

    def given(self) -> dict[str, Any]:
        """Those that are not the default, as plain values. A table in memory is left out."""
        given = {}
        for each in fields(self):
            value = getattr(self, each.name)
            if each.name in ("items", "users"):
                paths = [describe_source(source) for source in as_sources(value)]
                value = None if None in paths else paths if len(paths) > 1 else paths[0]
            if value != each.default:
                given[each.name] = json.loads(json.dumps(value, default=_plain))
        return given

    def as_flags(self) -> list[str]:
        """The command-line arguments that give these options."""
        flags = []
        for each in fields(self):
            value, flag = getattr(self, each.name), "--" + each.name.replace("_", "-")
            if isinstance(value, bool):
                flags.append(
                    flag
                    if value
                    else {"header": "--no-header", "day_first": "--month-first"}[each.name]
                )
            elif value != each.default:
                flags += [
                    part
                    for v in (value if isinstance(value, list) else [value])
                    for part in (flag, redact(str(v)))
                ]
        return flags
