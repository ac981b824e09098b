"""The commands that make a saved model, change one, or serve it."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsmith as rs
from recsmith.cli.options import File, Json, ModelName, Repeats, Saved, Settings, Threads
from recsmith.data.options import ReadOptions
from recsmith.errors import SettingError, TooLargeError
from recsmith.runtime.options import Run, log

if TYPE_CHECKING:
    from recsmith.recommender import Recommender

Target = Annotated[Path, typer.Option("--out", help="The folder to save the model as.")]


def fit(
    file: File,
    *,
    model: ModelName,
    out: Target,
    settings: Settings = None,
    repeats: Repeats = False,
    index: Annotated[
        bool | None,
        typer.Option(help="Search approximately; by default, past 1 GB of item vectors."),
    ] = None,
    as_json: Json = False,
    reading: ReadOptions,
    run: Run,
) -> None:
    """Fit one model on all of a log, and save it. Run again, an interrupted training resumes."""
    from recsmith import store
    from recsmith.cli import inputs
    from recsmith.runtime.extras import require_extra

    chosen, _ = inputs.load_model(model, settings)
    store.check_target(out)
    if index:
        require_extra("index", "An approximate index")
    beside = out.absolute().parent / f".recsmith-checkpoints-{out.absolute().name}"
    run = replace(run, checkpoints=run.checkpoints or beside)
    recommender = rs.fit(chosen, inputs.load_data(file, reading), repeats=repeats, **vars(run))
    if index is not None and index != (recommender.index_recall is not None):
        try:
            recommender = recommender.indexed() if index else recommender.indexed(None)
        except (SettingError, TooLargeError) as error:  # the fit is worth more than the index
            log.warning("There is no index: %s", error)
    _save(recommender, out, as_json)


def update(
    model: Saved,
    file: Annotated[Path, typer.Argument(help="New rows of the log.", show_default=False)],
    *,
    out: Target,
    epochs: Annotated[
        int | None, typer.Option(help="Of further training; a fifth of the model's own.")
    ] = None,
    as_json: Json = False,
    reading: ReadOptions,
    run: Run,
) -> None:
    """Fold new events into a model. They are read as the first ones were, and none counts twice."""
    from recsmith import store

    store.check_target(out)
    _save(rs.load(model).update(file, epochs=epochs, **reading.given(), **vars(run)), out, as_json)


def add(
    model: Saved,
    *,
    out: Target,
    items: Annotated[
        Path | None, typer.Option(help="New or changed rows of the items table.")
    ] = None,
    users: Annotated[Path | None, typer.Option(help="New rows of the users table.")] = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Place new items or users by their features, with no training."""
    if items is None and users is None:
        raise SettingError("There is nothing to add; give --items, --users or both.")
    recommender = rs.load(model)
    recommender = recommender if items is None else recommender.add_items(items)
    _save(recommender if users is None else recommender.add_users(users), out, as_json)


def serve(
    model: Saved,
    *,
    host: Annotated[
        str, typer.Option(help="Any but loopback needs --token or --no-token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(help="0 takes any that is free.")] = 8000,
    workers: Annotated[int, typer.Option(help="Processes, which share the mapped model.")] = 1,
    token: Annotated[
        str | None, typer.Option(envvar="RECSMITH_TOKEN", help="Require this as a bearer token.")
    ] = None,
    no_token: Annotated[
        bool, typer.Option("--no-token", help="Let anyone who can reach it ask.")
    ] = False,
) -> None:
    """Answer over HTTP, with a page to try the model. A newly saved one is picked up."""
    rs.serve(model, host, port, workers=workers, token=token, no_token=no_token)


def _save(recommender: "Recommender", out: Path, as_json: bool) -> None:
    from recsmith.cli import output

    recommender.save(out)
    log.info("Saved %s as %s.", recommender.name, out)
    if as_json:
        sizes = {"users": len(recommender.users), "items": len(recommender.items)}
        output.print_json(
            {"model": recommender.name, "settings": recommender.settings, **sizes, "out": str(out)}
        )
