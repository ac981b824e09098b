from dataclasses import dataclass, replace
from typing import Any, Self

from recsmith.data import split
from recsmith.data.recency import Weighting
from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.evaluation.mixing import mixture_weights
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model, WarmStart
from recsmith.models.settings import listed, setting
from recsmith.runtime.options import Run
from recsmith.scoring.mixture import Mixture

WEIGHING_USERS = 10_000


def _members(value: Any) -> tuple[Model, ...]:
    from recsmith.models.registry import as_model  # the registry lists this model too

    members = tuple(map(as_model, listed(value)))
    if not members or any(isinstance(member, Blend) for member in members):
        raise SettingError(
            "A blend needs one or more members that are not blends, as members=ease,cdae."
        )
    return members


def _weights(value: Any) -> tuple[float, ...] | None:
    try:
        weights = None if value is None else tuple(map(float, listed(value)))
        if weights is None or (all(0 <= weight < 1e6 for weight in weights) and any(weights)):
            return weights
    except (TypeError, ValueError):
        pass
    raise SettingError(
        f"The setting weights must be numbers of 0 or more, as 0.7,0.3, not {value!r}."
    )


@dataclass(frozen=True, kw_only=True)
class Blend(Model):
    """A weighted sum of other models. `compare` makes one of the best that it has tuned."""

    name = "blend"
    simple = False

    members: Any = setting("ease,item-knn", "The models, or their names.", convert=_members)
    weights: Any = setting(
        None, "One a member. By default, fitted on a held-out slice.", convert=_weights
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights is not None and len(self.weights) != len(self.members):
            raise SettingError(f"A blend of {len(self.members)} members needs as many weights.")

    @property
    def stochastic(self) -> bool:
        return any(member.stochastic for member in self.members)

    @property
    def weighting(self) -> Weighting:
        new_items = any(member.weighting.new_items for member in self.members)
        return Weighting(self.half_life, new_items=new_items)

    @property
    def weightings(self) -> tuple[Weighting, ...]:
        return (self.weighting, *(member.weighting for member in self._decayed_members()))

    def with_repeats(self, given: bool | None) -> bool:
        return any(member.with_repeats(given) for member in self.members)

    def require_extras(self) -> None:
        for member in self.members:
            member.require_extras()

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        return replace(self, members=[member.resolved(shape, run) for member in self.members])

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        if self.weights is None and context.validation is None:
            part = split.auto(context.data, seed=context.run.seed)
            evaluator = Evaluator(part, context.repeats, WEIGHING_USERS)
            found = self.fit(x, replace(context, data=part.train, validation=evaluator))
            return self.as_fitted(found).fit(x, context)
        members, rankers, state, data = [], [], {}, context.data
        for at, member in enumerate(self._decayed_members()):
            _, fitted = member.fit_to(
                replace(context, warm_start=_of_member(context.warm_start, at))
            )
            state[str(at)] = fitted.state
            members.append(member.as_fitted(fitted))
            rankers.append(member.ranker(fitted.scorer, data))
        weights = self.weights
        if weights is None and context.validation is not None:
            best = mixture_weights(rankers, self.weightings[1:], context.validation, context.k)
            weights = tuple(best.tolist())
        return Fitted(
            Mixture(tuple(rankers), weights),
            found={"members": members, "weights": weights},
            state=state,
        )

    def describe_settings(self) -> str:
        names = [member.name for member in self.members]
        return (
            " + ".join(f"{w:.2f} {n}" for w, n in zip(self.weights, names, strict=True))
            if self.weights
            else " + ".join(names)
        )

    def _decayed_members(self) -> list[Model]:
        """The blend's own half-life holds for the members that have none."""
        return [
            m if m.weighting.ordered else replace(m, half_life=m.half_life or self.half_life)
            for m in self.members
        ]


def _of_member(earlier: WarmStart | None, at: int) -> WarmStart | None:
    if earlier is None or not isinstance(earlier.scorer, Mixture):
        return None
    scorer = earlier.scorer.members[at].scorer
    return replace(earlier, scorer=scorer, state=earlier.state.get(str(at), {}))
