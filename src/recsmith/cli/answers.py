"""The commands that ask a saved model."""

import csv
from pathlib import Path
from typing import Annotated, Any

import typer

import recsmith as rs
from recsmith.cli.options import Json, Saved
from recsmith.errors import SettingError
from recsmith.runtime.options import Run, log

Out = Annotated[Path | None, typer.Option(help="A .csv, .tsv, .parquet or .jsonl file to write.")]
History = Annotated[
    str | None, typer.Option(help="Items, as a,b,c: someone new, or fresh events of --user.")
]
LIST_FILE = "A file with a column of items, and one of users if the lists differ by user."


def recommend(
    model: Saved,
    *,
    user: Annotated[list[str] | None, typer.Option(help="A user. Repeat for more.")] = None,
    history: History = None,
    k: Annotated[int | None, typer.Option(help="Items a list: 10, or all candidates.")] = None,
    allow: Annotated[Path | None, typer.Option(help=f"Recommend only these. {LIST_FILE}")] = None,
    exclude: Annotated[
        Path | None, typer.Option(help="Never recommend these; a file like --allow.")
    ] = None,
    candidates: Annotated[
        Path | None, typer.Option(help="Rank just these; a file like --allow.")
    ] = None,
    where: Annotated[
        list[str] | None, typer.Option(help="A condition on item attributes, as 'stock>0'.")
    ] = None,
    repeats: Annotated[
        bool | None, typer.Option(help="Include items already had; by default, as fitted.")
    ] = None,
    diversity: Annotated[
        float, typer.Option(help="0 to 1: favour items unlike those above them.")
    ] = 0,
    cap: Annotated[
        list[str] | None,
        typer.Option(help="The most items for each value of a column, as brand=2."),
    ] = None,
    reasons: Annotated[int, typer.Option(help="Add a column of so many items of the history.")] = 0,
    users: Annotated[
        list[Path] | None, typer.Option(help="A table with the features of new users.")
    ] = None,
    vary: Annotated[
        bool, typer.Option("--vary", help="Mult-VAE: draw the lists by chance, from --seed.")
    ] = False,
    out: Out = None,
    as_json: Json = False,
    run: Run,
) -> None:
    """Recommend for users, for a history, or for every user."""
    from recsmith.cli import output
    from recsmith.io.lists import read_item_list

    output.check_format(out)
    files = {"allow": allow, "exclude": exclude, "candidates": candidates}
    lists: dict[str, Any] = {name: read_item_list(file) for name, file in files.items() if file}
    histories = None if history is None else [_items(history)] * len(user or [None])
    recommender = rs.load(model).drawn(run.seed) if vary else rs.load(model)
    recommender = (
        recommender.add_users(users, device=run.device, threads=run.threads)
        if users
        else recommender
    )
    shape = {"where": where, "repeats": repeats, "diversity": diversity, "cap": _caps(cap), **lists}
    frame = recommender.recommend(user, histories, k, reasons=reasons, **shape, **vars(run))
    if frame["fallback"].any():
        strangers = frame["user"][frame["fallback"]].nunique()
        log.warning(
            "%s of the lists fall back on recent popularity: no history is known that %s can use.",
            f"{strangers:,}",
            recommender.name,
        )
    if frame.empty:
        log.warning("No item is left to recommend.")
    output.emit(frame, out, as_json)


def similar(
    model: Saved,
    *,
    item: Annotated[list[str], typer.Option(help="An item. Repeat for more.")],
    k: Annotated[int, typer.Option(help="Items a list.")] = 10,
    out: Out = None,
    as_json: Json = False,
    run: Run,
) -> None:
    """The items most like a given one."""
    from recsmith.cli import output

    output.check_format(out)
    output.emit(rs.load(model).similar(item, k), out, as_json)


def explain(
    model: Saved,
    *,
    item: Annotated[str, typer.Option(help="The item to explain.")],
    user: Annotated[str | None, typer.Option(help="A user.")] = None,
    history: History = None,
    k: Annotated[int | None, typer.Option(min=1, help="Show only so many, the largest.")] = None,
    out: Out = None,
    as_json: Json = False,
    run: Run,
) -> None:
    """What each item of a history adds to an item's score."""
    from recsmith.cli import output

    output.check_format(out)
    frame = rs.load(model).explain(user, item, None if history is None else _items(history))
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


def _caps(texts: list[str] | None) -> dict[str, int]:
    pairs = [text.rpartition("=")[::2] for text in texts or ()]
    if not all(name and most.strip().isdecimal() for name, most in pairs):
        raise SettingError("Write --cap as a column and a whole number, such as brand=2.")
    return {name.strip(): int(most) for name, most in pairs}


def _items(history: str) -> list[str]:
    """Split at commas. Quotes keep an ID with a comma whole."""
    cells = next(csv.reader([history.replace("\n", ",")], skipinitialspace=True), [])
    return [cell.strip() for cell in cells if cell.strip()]
