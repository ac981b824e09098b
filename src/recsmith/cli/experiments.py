"""The commands that take a log."""

import shlex
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

import recsmith as rs
from recsmith.cli.options import (
    Budget,
    Cutoffs,
    File,
    Json,
    ModelName,
    Repeats,
    Settings,
    SplitOptions,
    Trials,
    parse_cutoffs,
)
from recsmith.data.options import ReadOptions
from recsmith.runtime.options import Run, log

DEMO_BUDGET = "20s"
DEMO_MODELS = "popular,item-knn,ease,cdae,blend"


def demo(
    *,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("recsmith-demo"),
    as_json: Json = False,
    run: Run,
) -> None:
    """The main job on a generated shop: compare models, save the winner, recommend."""
    from recsmith.cli import output
    from recsmith.experiment.verdict import check_target

    check_target(out)
    events, items = rs.demo_shop(seed=run.seed)
    data = rs.read(events, items=items)
    log.info("A generated shop: %s.", data.summary())
    verdict = rs.compare(data, DEMO_MODELS, trials=8, budget=DEMO_BUDGET, k=10, **vars(run))
    verdict.save(out)
    if as_json:
        output.print_json(verdict.to_dict())
        return
    customer = events["customer"].iloc[-1]
    bought = events[events["customer"] == customer].merge(items, on="sku")["title"].unique()
    print(f"{verdict}\n\n{customer} last bought {', '.join(bought[-5:])}. Next:")
    output.emit(verdict.recommender.recommend([customer], k=5), None, as_json=False)
    print(f"\nTry: recsmith recommend {shlex.quote(str(out / 'model'))} --user {customer}")


def inspect(file: File, *, as_json: Json = False, reading: ReadOptions) -> None:
    """What is in a log, and what is wrong with it."""
    from recsmith.cli import output
    from recsmith.runtime.text import printable

    log.disabled = True  # the findings say it all
    try:
        found = rs.inspect(file, **vars(reading))
    finally:
        log.disabled = False
    command = shlex.join(["recsmith", "compare", str(file), *reading.as_flags(), "--out", "run"])
    if as_json:
        output.print_json({**asdict(found), "command": command})
        return
    print("\n".join(map(printable, str(found).split("\n"))) + f"\n\nNext: {command}")
    if found.has_many_repeats:
        print(
            "That recommends items new to each user. Add --repeats to include those "
            "they had before."
        )


def compare(
    file: File,
    *,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the results and the winner.")
    ] = None,
    models: Annotated[
        str | None, typer.Option(help="As ease,cdae; by default, all that suit the data.")
    ] = None,
    budget: Budget = None,
    trials: Trials = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    as_json: Json = False,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Tune the models on validation data, test each once and save the winner, in 5 minutes."""
    from recsmith.cli import inputs, output
    from recsmith.experiment.verdict import check_target

    if out is not None:
        check_target(out)
    cutoffs, split = parse_cutoffs(k), inputs.load_split(file, reading, splitting, run)
    verdict = rs.compare(
        split, models, budget=budget, trials=trials, repeats=repeats, **cutoffs, **vars(run)
    )
    output.print_json(verdict.to_dict()) if as_json else print(verdict)
    if out is not None:
        verdict.save(out)
        log.info(
            "Saved the results in %s, and the winner, refitted on all the data, as %s.",
            out,
            out / "model",
        )


def evaluate(
    file: File,
    *,
    model: ModelName,
    settings: Settings = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    as_json: Json = False,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Fit one model on the training part, and print its metrics on the test part."""
    from recsmith.cli import inputs, output

    (chosen, _), cutoffs = inputs.load_model(model, settings), parse_cutoffs(k)
    split = inputs.load_split(file, reading, splitting, run)
    result = rs.evaluate(chosen, split, repeats=repeats, **cutoffs, **vars(run))
    if as_json:
        numbers = {name: value for name, value in vars(result).items() if name != "per_user"}
        output.print_json({"model": chosen.name, "settings": chosen.settings, **numbers})
        return
    output.print_metrics(result.metrics)
    cold = (
        f" {result.cold_users:,} more have no history, and are left out."
        if result.cold_users
        else ""
    )
    print(f"\nOver {result.users:,} users.{cold}")


def tune(
    file: File,
    *,
    model: ModelName,
    settings: Settings = None,
    trials: Trials = None,
    budget: Budget = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    as_json: Json = False,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Find one model's best settings on validation data, in 30 trials. Those given stay fixed."""
    from recsmith.cli import inputs, output

    (chosen, given), cutoffs = inputs.load_model(model, settings), parse_cutoffs(k)
    split = inputs.load_split(file, reading, splitting, run)
    fixed = {name: [value] for name, value in given.items()}
    result = rs.tune(
        chosen, split, trials, budget=budget, ranges=fixed, repeats=repeats, **cutoffs, **vars(run)
    )
    if as_json:
        best = {
            "settings": result.settings,
            "metrics": result.metrics,
            "trials": len(result.trials),
        }
        output.print_json({"model": chosen.name, **best})
        return
    flags = "".join(f" --set {each}" for each in result.model.describe_settings().split())
    print(
        f"Best of {len(result.trials)} trials: --model {chosen.name}{flags}\n\nOn validation data:"
    )
    output.print_metrics(result.metrics)


def fit(
    file: File,
    *,
    model: ModelName,
    out: Annotated[Path, typer.Option(help="The folder to save the model as.")],
    settings: Settings = None,
    repeats: Repeats = False,
    as_json: Json = False,
    reading: ReadOptions,
    run: Run,
) -> None:
    """Fit one model on all of a log, and save it. Run again, an interrupted training resumes."""
    from recsmith import store
    from recsmith.cli import inputs, output

    chosen, _ = inputs.load_model(model, settings)
    store.check_target(out)
    beside = out.absolute().parent / f".recsmith-checkpoints-{out.absolute().name}"
    run = replace(run, checkpoints=run.checkpoints or beside)
    recommender = rs.fit(chosen, inputs.load_data(file, reading, run), repeats=repeats, **vars(run))
    recommender.save(out)
    log.info("Saved %s as %s.", chosen.name, out)
    if as_json:
        sizes = {"users": len(recommender.users), "items": len(recommender.items)}
        output.print_json(
            {"model": chosen.name, "settings": recommender.settings, **sizes, "out": str(out)}
        )


def movielens(
    name: Annotated[
        str, typer.Argument(help="100k, 1m, 10m, 20m, 25m, 32m, latest-small or latest.")
    ],
) -> None:
    """Download a MovieLens set once, and print the paths of its ratings and titles."""
    from recsmith.data.movielens import download_movielens

    print(*download_movielens(name), sep="\n")
