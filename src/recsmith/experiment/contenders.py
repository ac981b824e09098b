"""Which models take part in a comparison."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recsmith.errors import SettingError, as_failure, suggest
from recsmith.evaluation.evaluator import Evaluator
from recsmith.experiment.outside_lists import read_lists
from recsmith.io.options import absolute_path
from recsmith.models.base import Model
from recsmith.models.baselines import BuyAgain, Popular
from recsmith.models.ensembles.blend import Blend
from recsmith.models.linear.ease import EASE
from recsmith.models.linear.knn import ContentKNN, ItemKNN
from recsmith.models.neural import TrainedModel
from recsmith.models.registry import MODELS, ModelLike, as_model
from recsmith.report.result import ModelResult
from recsmith.runtime.extras import has_extra
from recsmith.runtime.memory import require_memory
from recsmith.tuning.space import Ranges, Space

# PyTorch cannot be unloaded, so it must leave room to test the simple models.
TORCH_BYTES = 8e8
BASELINES = (Popular, BuyAgain, ItemKNN, ContentKNN, EASE)


def contenders(
    wanted: Iterable[ModelLike] | str | None, test: Evaluator
) -> tuple[list[Model], bool, list[ModelResult]]:
    """The models to tune, whether to blend them, and the rows of those that cannot run.

    Any model but a simple one is joined by the baselines, without which it proves nothing.
    """
    split, repeats = test.split, test.repeats
    if wanted is None:
        models = [model() for model in MODELS.values() if model.suits(split, repeats)]
    elif isinstance(wanted, Mapping):
        raise SettingError("models is a list, such as [rs.EASE(l2=5), 'cdae'], and not a dict.")
    else:
        models = [as_model(m) for m in (wanted.split(",") if isinstance(wanted, str) else wanted)]
        names = [model.name for model in models]
        if not names or len(set(names)) < len(names):
            raise SettingError("Name one or more models, and each of them once.")
        if not all(model.simple for model in models):
            models += [m() for m in BASELINES if m.name not in names and m.suits(split, repeats)]
    order = {name: at for at, name in enumerate(MODELS)}
    ready, left_out = [], []
    for model in sorted(models, key=lambda model: order.get(model.name, len(order))):
        if reason := _obstacle(model, test):
            left_out.append(ModelResult(model.name, "left out", reason))
        else:
            ready.append(model)
    # A blend that was given members or settings is a model like any other.
    tuned = [model for model in ready if model.fixed or not isinstance(model, Blend)]
    return tuned, len(tuned) < len(ready), left_out


def _obstacle(model: Model, test: Evaluator) -> str:
    """Why a model cannot take part, if it cannot."""
    try:
        if isinstance(model, TrainedModel) and has_extra("deep") and "torch" not in sys.modules:
            require_memory(TORCH_BYTES, "PyTorch beside the other models", "fit or tune it alone")
        model.require_extras()
    except Exception as error:  # a library that is installed may still not fit in memory
        return str(as_failure(error))
    if model.counts_repeats and not test.repeats:
        return "It ranks a user's own items, which count only with --repeats."
    if not (test.can_rank(model.weighting) or isinstance(model, Popular | Blend)):
        return "Cannot place an item that has no likes."
    return ""


def spaces(
    models: Sequence[Model],
    evaluator: Evaluator,
    ranges: Mapping[str, Ranges],
    grid: Mapping[str, Ranges],
) -> list[Space]:
    names = [model.name for model in models]
    for name in {*ranges, *grid} - set(names):
        raise SettingError(
            f"A range is for {name!r}, which is not compared; {suggest(name, names)}"
        )
    return [
        Space.of(m, evaluator.split, evaluator.repeats, ranges.get(m.name), grid.get(m.name))
        for m in models
    ]


def external_results(
    lists: Mapping[str, Any], test: Evaluator, ks: tuple[int, ...]
) -> list[ModelResult]:
    results = []
    for name, source in lists.items():
        if name in MODELS:
            raise SettingError(f"The lists {name!r} have the name of a model; give them another.")
        items = read_lists(source, test, ks[-1])
        reason = "Made elsewhere, so not validated and not a candidate to ship."
        tests, path = (test.evaluate_lists(items, ks),), absolute_path(source)
        results.append(
            ModelResult(str(name), "external", reason, tests=tests, lists=items, source=path)
        )
    return results
