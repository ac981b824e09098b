"""What a model that is made of models has to offer, so that nothing else needs to know which."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from recsmith.errors import SettingError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.settings import listed
from recsmith.runtime.options import Run
from recsmith.scoring.ranker import Ranker


class NoGainError(Exception):
    """The tuned models make no ensemble that is worth having. The message says why."""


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
    n_candidates: ClassVar[int]

    members: Any

    @abstractmethod
    def combine(self, rankers: Sequence[Ranker], context: FitContext) -> Fitted:
        """From a fitted model for each member."""

    @abstractmethod
    def assemble(
        self, candidates: Sequence[tuple[Model, Ranker]], context: FitContext
    ) -> tuple[Self, Fitted]:
        """Choose members among tuned models, on `context.validation`, or raise `NoGainError`."""

    @abstractmethod
    def assembly_seconds(self, validation: Evaluator, test: Evaluator, threads: int) -> float:
        """About how long it takes to assemble and test, beyond its members' own ranking."""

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
        whole = self.combine(rankers, context)
        return replace(whole, found=whole.found | {"members": members}, state=state)

    @property
    def stochastic(self) -> bool:
        return any(member.stochastic for member in self.members)

    def with_repeats(self, given: bool | None) -> bool:
        return any(member.with_repeats(given) for member in self.members)

    def require_extras(self) -> None:
        for member in self.members:
            member.require_extras()

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        return replace(self, members=[member.resolved(shape, run) for member in self.members])
