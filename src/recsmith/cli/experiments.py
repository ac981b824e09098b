"""The commands that judge models on a log."""

import shlex
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import recsmith as rs
from recsmith.cli import process
from recsmith.cli.options import (
    Cutoffs,
    File,
    Json,
    ModelName,
    Repeats,
    SearchOptions,
    Settings,
    SplitOptions,
    parse_cutoffs,
)
from recsmith.cli.rules import RulesFile, Together, read_rules
from recsmith.errors import RecsmithError, SettingError
from recsmith.io.options import ReadOptions
from recsmith.runtime.clock import now
from recsmith.runtime.files import checkpoint_folder
from recsmith.runtime.options import Run, log

Results = Annotated[
    Path | None, typer.Option("--out", help="A folder for the report and the winner.")
]

DEMO_BUDGET = "20s"
DEMO_MODELS = "popular,item-knn,ease,cdae,blend"


def demo(
    *,
    out: Annotated[Path, typer.Option(help="The folder for the results.")] = Path("recsmith-demo"),
    as_json: Json = False,
    run: Run,
) -> None:
    """The main job on a generated shop. It compares models, saves the winner and recommends."""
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
    print(f"\nOpen {out / 'report.html'}, or try: recsmith serve {shlex.quote(str(out / 'model'))}")


def compare(
    file: File,
    *,
    out: Results = None,
    models: Annotated[
        str | None, typer.Option(help="As ease,cdae; by default, all that suit the data.")
    ] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option(
            help="Another library's lists, as name=FILE; with --folds, as name=lists-{fold}.csv. "
            "Repeat for more."
        ),
    ] = None,
    folds: Annotated[
        int | None,
        typer.Option(
            help="Test on this many rolling windows or repeated holdouts. By default one, or "
            "more for a small log if no split is given."
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(help="Seeds to test each random model with, as the budget allows."),
    ] = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    together: Together = True,
    rules: RulesFile = None,
    as_json: Json = False,
    search: SearchOptions,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Find the best model, and save it with a report. Each is tuned, and tested once.

    It takes 5 minutes by default. Run again with the same --out,
    an interrupted comparison resumes.
    """
    started = process.started or now()
    from recsmith.cli import inputs
    from recsmith.experiment.verdict import check_target
    from recsmith.report.findings import TOLERANCE

    if out is not None:
        check_target(out)
        run = replace(run, checkpoints=run.checkpoints or checkpoint_folder(out, inside=True))
    options = inputs.search_arguments(search) | parse_cutoffs(k) | vars(run)
    options |= {
        "folds": folds,
        "seeds": seeds,
        "repeats": repeats,
        "together": together,
        "rules": read_rules(rules),
        "lists": inputs.named_files(lists),
    }
    split = inputs.load_for_compare(file, reading, splitting, run)
    verdict = rs.compare(split, models, refit=False, spent=now() - started, **options)
    _conclude(verdict, out, as_json)
    if (late := now() - started - verdict.budget) > TOLERANCE * verdict.budget:
        log.warning("The command ended %.1f s past its budget.", late)


def rerun(
    results: Annotated[Path, typer.Argument(help="The results.json of compare, or its folder.")],
    *,
    file: Annotated[Path | None, typer.Option(help="The log, if it has moved.")] = None,
    out: Results = None,
    as_json: Json = False,
    run: Run,
) -> None:
    """Repeat a comparison's test. It has the same data, split, settings and seeds."""
    from recsmith.experiment.verdict import check_target

    if out is not None:
        check_target(out)
    _conclude(rs.rerun(results, file, refit=False, **vars(run)), out, as_json)


def _conclude(verdict: "rs.Verdict", out: Path | None, as_json: bool) -> None:
    from recsmith.cli import output

    if as_json:
        output.print_json(verdict.to_dict())
    else:
        print(verdict)
    if out is None:
        return
    sys.stdout.flush()  # the last fit may be killed for its memory
    try:
        verdict.save(out)
    except RecsmithError:
        if (out / "results.json").exists():
            command = shlex.join(["recsmith", "rerun", str(out), "--out", str(out)])
            log.warning("To finish without searching again, run: %s", command)
        raise
    shutil.rmtree(checkpoint_folder(out, inside=True), ignore_errors=True)  # of abandoned trainings
    fitted = "as it was tested" if verdict.astray else "refitted on all the data"
    log.info("Wrote %s, and the best model, %s, as %s.", out / "report.html", fitted, out / "model")


def evaluate(
    file: File,
    *,
    model: Annotated[str, typer.Option(help="As `recsmith models` lists them, or a saved one.")],
    settings: Settings = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    as_json: Json = False,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Print one model's metrics on held-out events. It is fitted on the rest.

    A saved model is tested as it is, on all of FILE unless a split is given.
    """
    from recsmith.cli import inputs, output
    from recsmith.experiment.evaluate import is_saved
    from recsmith.experiment.saved_models import read_later

    if is_saved(model) and settings:
        raise SettingError("A saved model has its settings already; leave out --set.")
    judged = rs.load(model) if is_saved(model) else inputs.load_model(model, settings)
    cutoffs = parse_cutoffs(k)
    held_out = (
        read_later(file, judged.data, reading.changed(), run.threads)
        if isinstance(judged, rs.Recommender) and splitting == SplitOptions()
        else inputs.load_split(file, reading, splitting, run)
    )
    result = rs.evaluate(judged, held_out, repeats=repeats or None, **cutoffs, **vars(run))
    if as_json:
        numbers = {name: value for name, value in vars(result).items() if name != "per_user"}
        numbers["cases"] = result.cases
        output.print_json({"model": judged.name, "settings": judged.settings, **numbers})
        return
    output.print_metrics(result.metrics)
    cold = (
        f" {result.cold_users:,} more have no history, and are left out."
        if result.cold_users
        else ""
    )
    cases = f"{result.cases:,} cases of " if result.cases > result.users else ""
    print(f"\nOver {cases}{result.users:,} users.{cold}")


def tune(
    file: File,
    *,
    model: ModelName,
    settings: Settings = None,
    k: Cutoffs = None,
    repeats: Repeats = False,
    as_json: Json = False,
    search: SearchOptions,
    reading: ReadOptions,
    splitting: SplitOptions,
    run: Run,
) -> None:
    """Find one model's best settings on validation data. Those given stay fixed."""
    from recsmith.cli import inputs, output

    chosen, cutoffs = inputs.load_model(model, settings), parse_cutoffs(k)
    options = inputs.search_arguments(search, chosen.name) | cutoffs | vars(run)
    result = rs.tune(
        chosen, inputs.load_split(file, reading, splitting, run), repeats=repeats or None, **options
    )
    if as_json:
        best = {
            "settings": result.settings,
            "metrics": result.metrics,
            "trials": len(result.trials),
            "importances": result.importances,
        }
        output.print_json({"model": chosen.name, **best})
        return
    flags = "".join(f" --set {each}" for each in result.model.describe_settings().split())
    print(
        f"Best of {len(result.trials)} trials: --model {chosen.name}{flags}\n\nOn validation data:"
    )
    output.print_metrics(result.metrics)
