"""Repeating a comparison from its `results.json`."""

import json
import os
from dataclasses import replace
from typing import Any, Unpack

from recsmith import split as splits
from recsmith.data.fingerprint import has_fingerprint
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.errors import DataError, StoreError
from recsmith.evaluation.folds import MAX_TEST_CASES, Folds
from recsmith.evaluation.objective import Objective
from recsmith.experiment.final import Final
from recsmith.experiment.other_lists import OtherLists
from recsmith.experiment.outside_lists import external_results
from recsmith.experiment.verdict import RESULTS, Verdict
from recsmith.io.options import ReadOptions
from recsmith.io.read import read_with
from recsmith.report.result import ModelResult
from recsmith.runtime.executor import running
from recsmith.runtime.files import as_path
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.scoring.rules import Rules

SAME = 5e-4


def rerun(
    results: str | os.PathLike[str],
    data: Any = None,
    *,
    refit: bool = True,
    **run: Unpack[RunOptions],
) -> Verdict:
    """Fit and test every model of a saved comparison again, with its settings, folds and seeds.

    The search is not repeated, because under a budget it depends on the machine. Objects that could
    not be saved are left out.

    Args:
        results: The folder of the comparison, or its `results.json`.
        data: A path, a frame or the `Split` itself. By default, it is read from where it was.
            No password is saved, so a database takes it from `PGPASSWORD` or `~/.pgpass`.
        refit: As in `compare`.
        **run: The run options, such as `seed`, `threads` and `device`.

    Returns:
        A new `Verdict`. A warning names any model whose figure has moved.

    Raises:
        StoreError: There are no results there.
        DataError: The data is not what was compared.

    Example:
        >>> rs.rerun("run")
    """
    path = as_path(results)
    try:
        saved = json.loads((path / RESULTS if path.is_dir() else path).read_bytes())
        options, ks = replace(Run.of(run), seed=saved["seed"]), tuple(saved["k"])
        rows, sources = saved["models"], saved["data"]
        models = [ModelResult.from_dict(row) for row in rows if row["status"] != "external"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise StoreError(
            f"{path} holds no results that can be rerun ({error}); give the --out of compare."
        ) from error
    with running(options) as executor:
        split = (
            data
            if isinstance(data, Split)
            else _split(sources, saved["split"]["recipe"], data, options)
        )
        *earlier, split = splits.folds(split, saved.get("folds", 1))
        if not all(has_fingerprint(getattr(split, p), sources[p]) for p in ("train", "test")):
            raise DataError("The data is not what was compared; give the same, or run compare.")
        split = replace(split, reason=saved["split"].get("reason", ""))
        objective = Objective.parse(saved.get("objective"), ks[-1])
        objective = objective.with_values(split.train.catalogue, saved.get("value_col"))
        max_cases = MAX_TEST_CASES if saved.get("sampled_from") else None
        test = Folds([*earlier, split], saved["repeats"], objective, max_cases)
        others = OtherLists(options, Rules.of(saved.get("rules")), saved.get("fits_together", True))
        others.prepare(split, executor.local())
        final = Final(test, ks, options, executor, others)
        seeds = {row["name"]: row["seeds"] for row in rows}
        models = [final.with_seeds(result, seeds[result.name]) for result in models]
        lists = {row["name"]: row["source"] for row in rows if row["source"]}
        models += external_results(lists, test, ks)
        recent = others.fallback_result(test, ks, executor.local())
        verdict = Verdict(
            models,
            test,
            recent,
            ks,
            options.seed,
            saved["seconds"],
            final.last_fit,
            **final.findings(),
        )
    before = {row["name"]: row["metrics"].get(verdict.objective, 0) for row in rows}
    moved = [
        e.name for e in verdict.tested if abs(e.metrics[verdict.objective] - before[e.name]) > SAME
    ]
    if moved:
        log.warning(
            "The test %s differs from the saved one for: %s.", verdict.objective, ", ".join(moved)
        )
    else:
        log.info("Every model's test %s is as saved.", verdict.objective)
    return verdict.with_refit() if refit else verdict


def _split(sources: dict[str, Any], recipe: dict[str, Any], given: Any, run: Run) -> Split:
    def read(name: str, source: Any = None, first: Interactions | None = None) -> Any:
        if (origin := sources["read"].get(name)) is None:
            return None
        if source is None and origin["source"] is None:
            raise DataError("That comparison was not of a file; pass its data, or its split.")
        source = origin["source"] if source is None else source
        if isinstance(source, Interactions):
            return source
        # A test set that was read on its own may have had other columns than the log.
        own = {key: origin[key] for key in ("min_rating", "columns") if key in origin}
        earlier = None if first is None else replace(first.report, **own)
        return read_with(source, ReadOptions(**origin["options"]), earlier, run.threads)

    arguments = dict(recipe)
    if (kind := arguments.pop("split", None)) not in splits.KINDS:
        raise DataError("That comparison had a split of its own making; pass the split.")
    data = read("log", given)
    if kind == "given":
        arguments |= {name: read(name, first=data) for name in ("test", "candidates")}
    return splits.KINDS[kind](data, **arguments)
