"""Tune each model on validation data, name the winner, and then read the test set once."""

import gc
import math
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from recsmith.data.split import Split
from recsmith.errors import SettingError, TrainingError
from recsmith.evaluation.evaluator import DEFAULT_K, Evaluator, cutoffs
from recsmith.evaluation.folds import Folds
from recsmith.evaluation.objective import Objective
from recsmith.experiment.contenders import Contenders, Wanted
from recsmith.experiment.evaluate import as_split
from recsmith.experiment.final import Final
from recsmith.experiment.other_lists import OtherLists
from recsmith.experiment.outside_lists import external_results
from recsmith.experiment.selection import tuned_results
from recsmith.experiment.tracking import Tracking, showing_progress
from recsmith.experiment.verdict import Verdict
from recsmith.recommender.attributes import check_rules
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import now, parse_duration
from recsmith.runtime.executor import running
from recsmith.runtime.options import Run, RunOptions, log, require_count
from recsmith.runtime.threads import reserve_blas_buffers
from recsmith.scoring.rules import Rules
from recsmith.tuning.journal import Journal
from recsmith.tuning.sampling import with_affordable_validation
from recsmith.tuning.search import MAX_VALIDATION_USERS, Search, resumed_seconds
from recsmith.tuning.space import Ranges
from recsmith.tuning.trial import TrialRunner

DEFAULT_BUDGET = "5m"
# Kept for the check of the last fit, the report and saving: so many seconds, and so many for each
# event, but at most that share of the budget.
CLOSING_SECONDS, CLOSING_SECONDS_PER_EVENT, MAX_CLOSING_SHARE = 1.5, 5e-7, 0.1
# The tests of `together` and of new items are given up if they need more than this.
MAX_OTHER_LISTS_SHARE = 0.25
# A resumed run has this much of its budget at the least, to test and refit in.
MIN_RESUMED_SHARE = 0.5


def compare(
    split: Split | Any,
    models: Wanted = None,
    *,
    budget: str | float | None = None,
    trials: int | None = None,
    k: int | Iterable[int] = DEFAULT_K,
    metric: str | None = None,
    value_col: str | None = None,
    folds: int | None = None,
    seeds: int | None = None,
    repeats: bool = False,
    rules: Rules | Mapping[str, Any] | None = None,
    together: bool = True,
    ranges: Mapping[str, Ranges] | None = None,
    grid: Mapping[str, Ranges] | None = None,
    lists: Mapping[str, Any] | None = None,
    track: str | Iterable[str] = (),
    refit: bool = True,
    spent: float = 0.0,
    **run: Unpack[RunOptions],
) -> Verdict:
    """Tune models on validation data, test them, and refit the winner on all the data.

    Settings and the winner are chosen by `metric` on validation data.

    Args:
        split: A `Split`, or data for `split.auto`.
        models: By default, all that suit the data. In a list, a model's given settings stay fixed
            and the rest are tuned. In a dict of named contenders, an instance is entered exactly
            as given, and a class or a name is tuned. Any object with `fit(X)` and `score(X)` may
            take part; if it wins, the best model that can be saved is shipped.
        budget: The time for the whole run, as "90s", "5m" or seconds. By default, 5 minutes.
        trials: The number of trials for each model, instead of a budget or within one.
        k: The lengths of list to measure.
        metric: What to maximise: "ndcg", "recall", "capped_recall", "precision", "hit_rate",
            "mrr", "map" or "value". It is taken at the largest k, or at its own, as "recall@10".
        value_col: The column of the items table, such as a price or margin, that says what a hit
            is worth. With it, the default metric is "value".
        folds: How many rolling windows or repeated holdouts to test on. By default one, but where
            `split` is data with few test users, up to six.
        seeds: How many seeds to test each model with that depends on one, as the budget allows.
            By default three under a budget, and otherwise one.
        repeats: Whether items that a user already has may be recommended and count as hits.
        rules: The `Rules`, or a dict of them. The test is of the lists under them, the verdict says
            what they cost, and they are saved with the winner.
        together: Whether to fit and test what goes together in a basket, if the log has baskets.
        ranges: Search ranges as in `tune`, by the contender's name.
        grid: Grids as in `tune`, by the contender's name.
        lists: By name, lists that another library made from `split.train`. They are tested, and
            cannot win. With `folds`, a list of them, one for each of `rs.split.folds`.
        track: The trackers to tell of each trial: "comet" or "mlflow".
        refit: If false, the last fit waits until the verdict is saved or its recommender is used.
        spent: The seconds of the budget that are gone already, such as on reading the log.
        **run: The run options, such as `seed`, `threads`, `device` and `engine`.

    Returns:
        The `Verdict`, with a row for every contender.

    Raises:
        DataError: The data cannot be read or split.
        SettingError: An argument is wrong, or no model finished within the budget.
        TrainingError: No model could be tested.

    Example:
        >>> verdict = rs.compare(split, {"loose": rs.EASE(l2=5), "tuned": "ease"}, budget="1m")
        >>> verdict.save("run")
    """
    ks, options, rules = cutoffs(k), Run.of(run), Rules.of(rules)
    repeats = repeats or bool(rules.repeats)
    objective = Objective.parse(metric, ks[-1], value_col)
    ks = cutoffs([*ks, objective.k])
    for name, count in {"trials": trials, "folds": folds, "seeds": seeds}.items():
        if count is not None:
            require_count(name, count)
    if folds is None and (lists or isinstance(split, Split)):
        folds = 1
    seconds = math.inf if trials else parse_duration(DEFAULT_BUDGET)
    if budget is not None:
        seconds = parse_duration(budget)
    started, tracking = now() - spent, Tracking(track, str(objective))
    with running(options) as executor:
        reserve_blas_buffers()
        split = as_split(split, options)
        check_rules(rules, split.train)
        objective = objective.with_values(split.train.catalogue, value_col)
        test = Folds.of(split, folds, repeats, objective)
        split = test.split = with_affordable_validation(test.split, seconds * executor.threads)
        others = OtherLists(options, rules, together)
        recent = others.fallback_result(test, ks, executor.local())
        log.info("Held out: %s (%s events).", test.protocol, f"{test.n_events:,}")
        contenders = Contenders.of(models, test.latest)
        names = [*(each.name for each in contenders.searched), *contenders.ensembles]
        external = external_results(lists or {}, test, ks, names)
        validation = Evaluator(split.validation, repeats, MAX_VALIDATION_USERS, objective)
        runner = TrialRunner(validation, objective.k, options, split.data.shape)
        spaces = contenders.spaces(validation, ranges or {}, grid or {})
        journal = Journal(runner, options.checkpoints)
        searches = [Search(space, options.seed, journal) for space in spaces]
        started -= min(resumed_seconds(searches), (1 - MIN_RESUMED_SHARE) * seconds)
        closing = CLOSING_SECONDS + CLOSING_SECONDS_PER_EVENT * len(split.data)
        others.prepare(split, executor.local().within(MAX_OTHER_LISTS_SHARE * seconds))
        closing = min(closing, MAX_CLOSING_SHARE * seconds)
        closing += others.fit_seconds * len(split.data) / len(split.train)
        deadline, validation_cases = started + seconds - closing, len(validation)
        with showing_progress(
            searches, str(objective), started + seconds, options.progress
        ) as show:
            timed, callbacks = executor._replace(deadline=deadline), [show, tracking.trial]
            results = tuned_results(
                searches, contenders.ensembles, runner, timed, callbacks, test, trials
            )
        del runner, validation, searches, show, callbacks  # and the matrices that the trials shared
        gc.collect()
        results = _best_first([*results, *contenders.left_out])
        log.info("Chosen on validation: %s. Refitting and testing.", results[0].name)
        final = Final(test, ks, options, executor, others)
        results = final.tested(results, deadline, seeds, validation_cases)
    if not results[0].tests:
        raise TrainingError(f"No model could be tested. {_reasons(results)}")
    verdict = Verdict(
        [*results, *external], test, recent, ks, options.seed, now() - started, final.last_fit,
        journal, budget=seconds, seconds_to_come=final.last_fit_seconds + closing,
        max_trials=trials, **final.findings(),
    )  # fmt: skip
    del final  # and the members' fits
    tracking.verdict(verdict)
    return verdict.with_refit() if refit else verdict


def _best_first(results: list[ModelResult]) -> list[ModelResult]:
    results.sort(key=lambda result: result.standing, reverse=True)
    if results[0].model is None:
        raise SettingError(
            f"No model finished; raise the budget or choose other models. {_reasons(results)}"
        )
    return results


def _reasons(results: list[ModelResult]) -> str:
    return " ".join(f"{result.name}: {result.reason}" for result in results)
