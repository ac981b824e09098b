"""The commands that make a saved model, change one, or serve it."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import recsmith as rs
from recsmith.cli.options import File, Json, ModelName, Repeats, Saved, Settings, Threads
from recsmith.cli.rules import RuleFlags, RulesFile, Together, read_rules
from recsmith.errors import SettingError
from recsmith.io.options import ReadOptions
from recsmith.runtime.files import as_path, checkpoint_folder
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
    together: Together = True,
    rules: RulesFile = None,
    as_json: Json = False,
    reading: ReadOptions,
    run: Run,
) -> None:
    """Fit one model on all of a log, and save it. Run again, an interrupted training resumes."""
    from recsmith import store
    from recsmith.cli import inputs

    chosen, given = inputs.load_model(model, settings), read_rules(rules)
    store.check_target(out)
    run = replace(run, checkpoints=run.checkpoints or checkpoint_folder(out, inside=False))
    data = inputs.load_data(file, reading, run.threads)
    recommender = rs.fit(
        chosen, data, repeats=repeats or None, index=index, together=together, rules=given,
        **vars(run),
    )  # fmt: skip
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
    with _changing(model, out) as recommender:
        _save(
            recommender.update(file, epochs=epochs, **reading.changed(), **vars(run)), out, as_json
        )


def add(
    model: Saved,
    *,
    out: Target,
    items: Annotated[
        list[Path] | None, typer.Option(help="New or changed rows of the items table.")
    ] = None,
    users: Annotated[list[Path] | None, typer.Option(help="The same of the users table.")] = None,
    device: Annotated[str, typer.Option(help="Of a pretrained text or image model.")] = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Add or change items or users, or replace stock and prices, with no training."""
    if not (items or users):
        raise SettingError("There is nothing to add; give --items, --users or both.")
    with _changing(model, out) as recommender:
        recommender = (
            recommender.add_items(items, device=device, threads=threads) if items else recommender
        )
        _save(
            recommender.add_users(users, device=device, threads=threads) if users else recommender,
            out,
            as_json,
        )


def rules(
    model: Saved,
    *,
    out: Annotated[
        Path | None, typer.Option(help="The folder to save the model as, which may be its own.")
    ] = None,
    file: RulesFile = None,
    clear: Annotated[bool, typer.Option("--clear", help="Remove the present rules.")] = False,
    as_json: Json = False,
    flags: RuleFlags,
) -> None:
    """Show or set the rules that are saved with a model. Each flag replaces its own rule."""
    from recsmith.cli import output
    from recsmith.runtime.terminal import printable

    changes, whole = flags.given(), read_rules(file) if file or clear else None
    if out is None and (changes or whole is not None):
        raise SettingError(f"Say where to save the model with its rules, such as --out {model}.")
    if out is None:
        recommender = rs.load(model)
    else:
        with _changing(model, out) as recommender:
            _save(recommender := recommender.with_rules(whole, **changes), out, as_json=False)
    if as_json:
        output.print_json(recommender.rules.to_dict())
    else:
        print(printable(recommender.rules.describe()) or "The model has no rules.")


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


@contextmanager
def _changing(model: Path, out: Path) -> Iterator["Recommender"]:
    """The saved model. Commands that change one in place take turns, from loading to saving."""
    from recsmith import store

    store.check_target(out)
    in_place = (out / store.MANIFEST).exists() and as_path(model).resolve() == out.resolve()
    with store.locked(out) if in_place else nullcontext():
        yield rs.load(model)


def _save(recommender: "Recommender", out: Path, as_json: bool) -> None:
    from recsmith.cli import output

    recommender.save(out)
    log.info("Saved %s as %s.", recommender.name, out)
    if as_json:
        sizes = {"users": len(recommender.users), "items": len(recommender.items)}
        output.print_json(
            {"model": recommender.name, "settings": recommender.settings, **sizes, "out": str(out)}
        )
