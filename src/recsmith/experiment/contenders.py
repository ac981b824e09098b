"""Which models take part in a comparison."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from recsmith.data.item_lists import as_list
from recsmith.errors import SettingError, as_failure, suggest
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.base import Model
from recsmith.models.baselines import BuyAgain, Popular
from recsmith.models.ensembles.base import Ensemble
from recsmith.models.linear.ease import EASE
from recsmith.models.linear.knn import ContentKNN, ItemKNN
from recsmith.models.linear.next_item import NextItem
from recsmith.models.portfolio import NO_PRIOR, priors
from recsmith.models.registry import MODELS, ModelLike, as_model
from recsmith.report.result import ModelResult
from recsmith.tuning.space import Ranges, Space

BASELINES = (Popular, BuyAgain, NextItem, ItemKNN, ContentKNN, EASE)

Wanted = Iterable[ModelLike] | Mapping[str, ModelLike] | str | None


class Contender(NamedTuple):
    name: str
    model: Model
    tuned: bool = True


class Contenders(NamedTuple):
    """`ensembles` were given no members, and are assembled from the best of `searched`."""

    searched: list[Contender]
    ensembles: dict[str, Ensemble]
    left_out: list[ModelResult]

    @staticmethod
    def of(wanted: Wanted, test: Evaluator) -> "Contenders":
        found, order = Contenders([], {}, []), {name: at for at, name in enumerate(MODELS)}
        listed = _listed(wanted, test)
        for each in sorted(listed, key=lambda each: order.get(each.model.name, len(order))):
            is_assembled = isinstance(each.model, Ensemble) and each.tuned and not each.model.fixed
            if reason := _obstacle(each.model, test, is_assembled):
                row = ModelResult(each.name, "left out", reason, entered=type(each.model))
                found.left_out.append(row)
            elif is_assembled and isinstance(each.model, Ensemble):
                found.ensembles[each.name] = each.model
            else:
                found.searched.append(each)
        return found

    def spaces(
        self, validation: Evaluator, ranges: Mapping[str, Ranges], grid: Mapping[str, Ranges]
    ) -> list[Space]:
        names, task = [each.name for each in self.searched], (validation.split, validation.repeats)
        for name in {*ranges, *grid} - set(names):
            raise SettingError(
                f"A range is for {name!r}, which is not compared; {suggest(name, names)}"
            )
        known = priors(*task)
        return [
            Space.of(
                model,
                *task,
                ranges.get(name),
                grid.get(name),
                name,
                tuned,
                known.get(model.name, NO_PRIOR),
            )
            for name, model, tuned in self.searched
        ]


def _listed(wanted: Wanted, test: Evaluator) -> list[Contender]:
    """The baselines join a model of ours that is not simple, which proves nothing without them.

    They also join models of which none could be shipped.
    """
    if wanted is None:
        return [Contender(n, m()) for n, m in MODELS.items() if m.suits(test.split, test.repeats)]
    if isinstance(wanted, Mapping):
        listed = [
            Contender(str(name), as_model(each), tuned=isinstance(each, str | type))
            for name, each in wanted.items()
        ]
    else:
        given = wanted.split(",") if isinstance(wanted, str) else as_list(wanted)
        listed = [Contender(m.name, m, tuned=m.savable) for m in map(as_model, given)]
    names, savable = {each.name for each in listed}, [c.model for c in listed if c.model.savable]
    if not names or len(names) < len(listed):
        raise SettingError(
            "Name one or more models, and each of them once; to enter one twice, pass a dict such "
            "as {'loose': rs.EASE(l2=5), 'tight': rs.EASE(l2=500)}."
        )
    if savable and all(model.simple for model in savable):
        return listed
    missing = [m for m in BASELINES if m.name not in names and m.suits(test.split, test.repeats)]
    return [*listed, *(Contender(model.name, model()) for model in missing)]


def _obstacle(model: Model, test: Evaluator, is_assembled: bool) -> str:
    """What an ensemble can do depends on its members, which are not chosen yet."""
    try:
        if not (reason := "" if is_assembled else model.obstacle(test)):
            model.require_extras()
    except Exception as error:  # a library that is installed may still not fit in memory
        return str(as_failure(error))
    return reason
