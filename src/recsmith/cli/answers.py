"""The commands that ask a saved model."""

import csv
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import recsmith as rs
from recsmith.cli.options import Json, Saved, TableName
from recsmith.cli.rules import RuleFlags
from recsmith.errors import SettingError
from recsmith.runtime.options import Run, log

if TYPE_CHECKING:
    import pandas as pd

Out = Annotated[
    Path | None, typer.Option(help="A .csv, .tsv, .parquet or .jsonl file, or a database.")
]
History = Annotated[
    str | None, typer.Option(help="Items, as a,b,c: someone new, or fresh events of --user.")
]
Viewer = Annotated[
    str | None, typer.Option("--user", help="Who will see it, for rules on what they have had.")
]
Length = Annotated[int, typer.Option("--k", help="The length of each list.")]
Reasons = Annotated[int, typer.Option(help="Name so many items as the reason for each one.")]
Columns = Annotated[
    list[str] | None, typer.Option(help="Columns of the items table to add, as price,brand.")
]
Wide = Annotated[bool, typer.Option("--wide", help="One row a list: item_1, item_2 and so on.")]
EachItem = Annotated[bool, typer.Option("--all-items", help="A list for every item.")]


def recommend(
    model: Saved,
    *,
    user: Annotated[list[str] | None, typer.Option(help="A user. Repeat for more.")] = None,
    history: History = None,
    k: Annotated[int | None, typer.Option(help="Items a list: 10, or all candidates.")] = None,
    candidates: Annotated[
        Path | None, typer.Option(help="Rank just these; a file like --allow.")
    ] = None,
    reasons: Reasons = 0,
    columns: Columns = None,
    wide: Wide = False,
    users: Annotated[
        list[Path] | None, typer.Option(help="A table with the features of new users.")
    ] = None,
    vary: Annotated[
        bool, typer.Option("--vary", help="Mult-VAE: draw the lists by chance, from --seed.")
    ] = False,
    out: Out = None,
    table: TableName = None,
    as_json: Json = False,
    rules: RuleFlags,
    run: Run,
) -> None:
    """Recommend for users, for a history, or for every user."""
    from recsmith.io.lists import read_item_list

    rec, out = _opened(model, out, table)
    rec = rec.drawn(run.seed) if vary else rec
    rec = rec.add_users(users, device=run.device, threads=run.threads) if users else rec
    histories = None if history is None else [_items(history)] * len(user or [None])
    listed = read_item_list(candidates) if candidates else None
    frame = rec.recommend(
        user, histories, k, candidates=listed, reasons=reasons, columns=_names(columns), wide=wide,
        **rules.given(), **vars(run),
    )  # fmt: skip
    _emit(frame, out, as_json, f"no history is known that {rec.name} can use")


def similar(
    model: Saved,
    *,
    item: Annotated[list[str] | None, typer.Option(help="An item. Repeat for more.")] = None,
    all_items: EachItem = False,
    k: Length = 10,
    user: Viewer = None,
    columns: Columns = None,
    wide: Wide = False,
    out: Out = None,
    table: TableName = None,
    as_json: Json = False,
    rules: RuleFlags,
    run: Run,
) -> None:
    """The items most like a given one."""
    if bool(item) == all_items:
        raise SettingError("Give either --item or --all-items.")
    rec, out = _opened(model, out, table)
    frame = rec.similar(
        item or _every_item(rec), k, users=user, columns=_names(columns), wide=wide,
        **rules.given(), **vars(run),
    )  # fmt: skip
    _emit(frame, out, as_json)


def together(
    model: Saved,
    *,
    basket: Annotated[
        list[str] | None, typer.Option(help="Items, as a,b. Repeat for more baskets.")
    ] = None,
    all_items: EachItem = False,
    k: Length = 10,
    user: Viewer = None,
    reasons: Reasons = 0,
    columns: Columns = None,
    wide: Wide = False,
    out: Out = None,
    table: TableName = None,
    as_json: Json = False,
    rules: RuleFlags,
    run: Run,
) -> None:
    """What completes a basket, or goes with one item."""
    if bool(basket) == all_items:
        raise SettingError("Give either --basket or --all-items.")
    rec, out = _opened(model, out, table)
    baskets = [*map(_items, basket)] if basket else {item: [item] for item in _every_item(rec)}
    frame = rec.together(
        baskets, k, users=user, reasons=reasons, columns=_names(columns), wide=wide,
        **rules.given(), **vars(run),
    )  # fmt: skip
    if all_items and user is None:
        frame = frame.rename(columns={"user": "query"})
    _emit(frame, out, as_json, "no item of the basket is known")


def audience(
    model: Saved,
    *,
    item: Annotated[list[str], typer.Option(help="An item, which may be new. Repeat for more.")],
    k: Length = 100,
    columns: Annotated[
        list[str] | None, typer.Option(help="Columns of the users table to add, as email,city.")
    ] = None,
    wide: Wide = False,
    out: Out = None,
    table: TableName = None,
    as_json: Json = False,
    rules: RuleFlags,
    run: Run,
) -> None:
    """Who is most likely to take an item. Here the rules are about users, and the users table."""
    rec, out = _opened(model, out, table)
    frame = rec.audience(
        item, k, columns=_names(columns), wide=wide, **rules.given(of_users=True), **vars(run)
    )
    _emit(frame, out, as_json)


def explain(
    model: Saved,
    *,
    item: Annotated[str, typer.Option(help="The item to explain.")],
    user: Annotated[str | None, typer.Option(help="A user.")] = None,
    history: History = None,
    k: Annotated[int | None, typer.Option(min=1, help="Show only so many, the largest.")] = None,
    out: Out = None,
    table: TableName = None,
    as_json: Json = False,
    run: Run,
) -> None:
    """What each item of a history adds to an item's score."""
    from recsmith.cli import output

    rec, out = _opened(model, out, table)
    frame = rec.explain(user, item, None if history is None else _items(history))
    how = "Each row is what the score would lose without that item."
    if frame.attrs["exact"]:
        how = "Each row is a term of its sum."
    elif not frame["contribution"].any():
        how = (
            "It is recent popularity."
            if frame.attrs["fallback"]
            else "No item of the history bears on it."
        )
    log.info("The score is %.4g. %s", frame.attrs["score"], how)
    output.emit(frame[:k], out, as_json)


def _opened(model: Path, out: Path | None, table: str | None) -> tuple["rs.Recommender", Any]:
    """The model, and where its lists go, which is checked first."""
    from recsmith.cli import output

    out = output.destination(out, table)
    return rs.load(model), out


def _emit(frame: "pd.DataFrame", out: Path | None, as_json: bool, why_fallback: str = "") -> None:
    from recsmith.cli import output

    if "fallback" in frame and frame["fallback"].any():
        n_lists = f"{frame.iloc[:, 0][frame['fallback']].nunique():,}"
        log.warning("%s of the lists fall back on recent popularity: %s.", n_lists, why_fallback)
    if frame.empty:
        log.warning("No item is left to recommend.")
    output.emit(frame, out, as_json)


def _every_item(rec: "rs.Recommender") -> list[Any]:
    return rec.all_items.listed(rec.all_items.natural_order())


def _names(texts: list[str] | None) -> list[str]:
    return [name for text in texts or () for name in _items(text)]


def _items(history: str) -> list[str]:
    """Split at commas. Quotes keep an ID with a comma whole."""
    cells = next(csv.reader([history.replace("\n", ",")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]
