"""What a model that is made of models has to offer, so that nothing else needs to know which."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple, Self

from recsmith.arrays import Doubles
from recsmith.data import split as splits
from recsmith.data.catalogue import has_features
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting
from recsmith.errors import DataError, SettingError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import listed, setting
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker

Labels = Literal["auto", "by-time", "next-event", "last-basket", "holdout", "cold-items"]
LABELS_OF: dict[str, Labels] = {
    "by_time": "by-time",
    "next_event": "next-event",
    "last_basket": "last-basket",
    "leave_last": "last-basket",
    "holdout": "holdout",
    "by_user": "holdout",
    "cold_items": "cold-items",
}


class NoGainError(Exception):
    """The tuned models make no ensemble that is worth having. The message says why."""


class Tuned(NamedTuple):
    """A model that may become a member, as it was fitted for validation, and what that costs."""

    model: Model
    ranker: Ranker
    fit_seconds: float
    rank_seconds: float


def as_members(value: Any) -> tuple[Model, ...]:
    from recsmith.models.registry import as_model  # the registry lists the ensembles too

    members = tuple(map(as_model, listed(value)))
    if not members or any(isinstance(each, Ensemble) or not each.savable for each in members):
        raise SettingError(
            "Give one or more members, as members=ease,cdae. Each must be a model that can be "
            "saved and has no members of its own."
        )
    return members


@dataclass(frozen=True, kw_only=True)
class Ensemble(Model):
    """Its members are fitted like any model, and `combine` makes one scorer of them."""

    simple = False
    #: How many of its best models `compare` offers to `assemble`.
    max_considered: ClassVar[int] = 8
    min_members: ClassVar[int] = 2
    #: Whether `combine` repeats the work of `assemble`.
    learns_anew: ClassVar[bool] = False

    members: Any = setting("ease,item-knn", "The models, or their names.", convert=as_members)
    candidates: int = setting(100, "How many items each member proposes.", least=1, below=10**5)
    labels: Labels = setting(
        "auto", "The split that holds out what it learns from: auto, by-time, next-event and so on."
    )

    @abstractmethod
    def combine(self, rankers: Sequence[Ranker], context: FitContext) -> Fitted:
        """From each member, fitted on `context.data`."""

    @abstractmethod
    def assemble(self, tuned: Sequence[Tuned], context: FitContext) -> tuple[Self, Doubles]:
        """Choose members among tuned models, the best first, or raise `NoGainError`.

        Also returns its quality in the first cases of `context.validation`, or in all if there is
        time, each from a fit that did not see that case.
        """

    @abstractmethod
    def reserved_share(self, split: Split) -> float:
        """The share of a budget that tuning leaves for it."""

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        members, rankers, state = [], [], {}
        for at, member in enumerate(self.members):
            if not member.weighting.ordered:  # its own half-life holds for members that have none
                member = replace(member, half_life=member.half_life or self.half_life)
            if member.position_decay == 1:  # and so does its decay by position
                member = replace(member, position_decay=self.position_decay)
            if (start := context.warm_start) is not None:
                scorer = start.scorer.members[at].scorer
                start = replace(start, scorer=scorer, state=start.state.get(str(at), {}))
            fitted = member.fit_to(replace(context, warm_start=start))
            state[str(at)] = fitted.state
            members.append(member.as_fitted(fitted))
            rankers.append(member.ranker(fitted.scorer, context.data))
        whole = replace(self, members=members).combine(rankers, context)
        return replace(whole, found=whole.found | {"members": members}, state=state)

    def windows(
        self, context: FitContext, max_cases: int
    ) -> Iterator[tuple[Evaluator, list[Ranker]]]:
        """Held-out events from the latest back, each with the members fitted on all before it."""
        self._require_labels(context.data)
        seed, split = context.run.seed, None
        while True:
            try:
                split = self._held_out(context.data, seed) if split is None else split.validation
                evaluator = Evaluator(split, context.repeats, max_cases)
            except DataError:  # too little is left
                return
            earlier = FitContext(
                split.train,
                context.run,
                context.repeats,
                context.executor,
                user_share=context.user_share,
            )
            yield evaluator, [m.ranker(m.fit_to(earlier).scorer, split.train) for m in self.members]

    def like(self, split: Split, **settings: Any) -> Self:
        """With these settings, and with labels of the same form as the split's."""
        return replace(
            self, labels=LABELS_OF.get(split.recipe.get("split", ""), "auto"), **settings
        )

    def _require_labels(self, data: Interactions) -> None:
        """A split that cannot be made of any such log must not pass for too little data."""
        if self.labels == "by-time" and data.timeline is None:
            raise DataError("labels=by-time needs times; name their column with --time-col.")
        if self.labels == "cold-items" and not has_features(data.catalogue):
            raise DataError("labels=cold-items needs the items' features; give them with --items.")

    def _held_out(self, data: Interactions, seed: int) -> Split:
        kind = getattr(splits, self.labels.replace("-", "_"))
        is_random = self.labels in ("auto", "holdout", "cold-items")
        held: Split = kind(data, seed=seed) if is_random else kind(data)
        return held

    @property
    def weighting(self) -> Weighting:
        new_items = any(member.weighting.new_items for member in self.members)
        return Weighting(self.half_life, new_items=new_items)

    @property
    def stochastic(self) -> bool:
        return any(member.stochastic for member in self.members)

    def with_repeats(self, given: bool | None) -> bool:
        return any(member.with_repeats(given) for member in self.members)

    def without_effect(self, split: Split) -> set[str]:
        return {"position_decay"}  # it reaches the members only through a new fit

    def require_extras(self) -> None:
        for member in self.members:
            member.require_extras()

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        return replace(self, members=[member.resolved(shape, run) for member in self.members])

    @property
    def title(self) -> str:
        return f"the {self.name} of {self.describe_settings()}"

    def describe_settings(self) -> str:
        return " + ".join(member.name for member in self.members)
