"""The blend of a comparison's best models."""

from collections.abc import Sequence

from recsmith.errors import as_failure
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.mixing import mixture_weights
from recsmith.models.ensembles.blend import Blend
from recsmith.report.result import ModelResult
from recsmith.runtime.clock import OutOfTimeError, now
from recsmith.runtime.threads import thread_count
from recsmith.scoring.mixture import Mixture
from recsmith.tuning.search import Search
from recsmith.tuning.trial import TrialRunner

BLENDED = 4
# A blend scores every item for every user, also where its members need not.
MAX_SCORES = 10**10
SCORES_PER_CORE_SECOND = 4e8


def too_large_to_blend(test: Evaluator) -> list[ModelResult]:
    """The blend's row, if it cannot take part."""
    if len(test.users) * len(test.split.train.items) <= MAX_SCORES:
        return []
    return [
        ModelResult(
            Blend.name, "left out", "Scoring every item for every user would take too long."
        )
    ]


def blending_seconds(validation: Evaluator, test: Evaluator) -> float:
    """About how long it takes to weigh and test a blend, beyond its members' own ranking."""
    scores = (2 * len(validation.users) + len(test.users)) * len(test.split.train.items)
    return (BLENDED - 1) * scores / SCORES_PER_CORE_SECOND / thread_count()


def blended(searches: Sequence[Search], runner: TrialRunner) -> ModelResult:
    ranked = sorted(searches, key=lambda search: -search.quality)
    tuned = [(search.best.model, search) for search in ranked if search.best][:BLENDED]
    if len(tuned) < 2:
        return ModelResult(Blend.name, "left out", "Fewer than two models finished.")
    started, models, evaluator, k = now(), [model for model, _ in tuned], runner.evaluator, runner.k
    if not all(evaluator.can_rank(model.weighting) for model in models[:2]):
        return ModelResult(Blend.name, "left out", "Fewer than two models can place new items.")
    try:
        models = [model for model in models if evaluator.can_rank(model.weighting)]
        rankers = [search.ranker(runner) for model, search in tuned if model in models]
        weights = mixture_weights(
            rankers, [model.weighting for model in models], evaluator, k
        ).tolist()
        used = sorted(
            (at for at, weight in enumerate(weights) if weight), key=lambda at: -weights[at]
        )
        if len(used) < 2:
            return ModelResult(
                Blend.name, "left out", f"No mix did better than {models[used[0]].name} alone."
            )
        model = Blend(members=[models[at] for at in used], weights=[weights[at] for at in used])
        mixture = Mixture(tuple(rankers[at] for at in used), model.weights)
        quality = evaluator.quality(
            model.ranker(mixture, evaluator.split.train), model.weightings, k
        )
    except OutOfTimeError:
        return ModelResult(Blend.name, "cut short", "Out of time.")
    except Exception as error:
        return ModelResult(Blend.name, "failed", str(as_failure(error)))
    return ModelResult(Blend.name, model=model, validation=quality, seconds=now() - started)
