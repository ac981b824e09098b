"""What a model is: frozen settings, and a `fit` that turns a matrix into a scorer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting, recent_popularity, trend_factors
from recsmith.errors import SettingError, TrainingError, suggest
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.settings import one_of, setting, settings_of, spell
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import Request, Scorer

T = TypeVar("T")

# The usual best score, which is the unit of `own_bonus`, is the median over so many users.
BONUS_USERS = 200


class FitCache:
    """Work that the trials of a search have in common. The latest result of each kind is kept."""

    def __init__(self) -> None:
        self._results: dict[str, tuple[Hashable, Any]] = {}

    def get(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        if kind not in self._results or self._results[kind][0] != key:
            self._results.pop(kind, None)  # free it before making the next
            self._results[kind] = key, make()
        result: T = self._results[kind][1]
        return result


@dataclass(frozen=True)
class WarmStart:
    """The fit that an update goes on from. `epochs` is how long a network trains on."""

    data: Interactions
    scorer: Scorer
    state: dict[str, Any]
    epochs: int | None = None


@dataclass(frozen=True)
class FitContext:
    """What a model is fitted with, beside its matrix.

    `data` has the events, with their times, and the tables of items and users. `run` has the seed
    and the device, and `executor` the threads and the deadline. A search sets `cache` to `rival`.
    """

    data: Interactions
    run: Run = field(default_factory=Run)
    repeats: bool = False
    executor: Executor = field(default_factory=Executor.with_threads)
    cache: FitCache | None = None
    validation: Evaluator | None = None
    k: int = 20
    rival: dict[int, float] = field(default_factory=dict)  # the best trial's curve
    for_new_items: bool = False  # it will be judged on items that have no events
    warm_start: WarmStart | None = None
    must_converge: bool = False  # its time is better spent on others than on half a training
    user_share: float = 1.0  # below 1 if `data` is a sample that stands for a larger log

    def cached(self, kind: str, key: Hashable, make: Callable[[], T]) -> T:
        """`make()`, or what an earlier trial made for the same data and key."""
        return make() if self.cache is None else self.cache.get(kind, (self.data, key), make)


@dataclass(frozen=True)
class Fitted:
    """What a model's `fit` returns.

    Args:
        scorer: Turns histories into scores.
        note: A sentence for the user on how the fit went.
        found: The settings that the fit chose.
        curve: Validation NDCG by epoch.

    Example:
        >>> rs.Fitted(rs.DenseWeights(weights))
    """

    scorer: Scorer
    note: str = ""
    found: dict[str, Any] = field(default_factory=dict)
    curve: dict[int, float] = field(default_factory=dict)
    cut_short: bool = False  # by the time limit, while it was still improving
    state: dict[str, Any] = field(default_factory=dict)  # what an update needs beyond the scorer
    losses: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Model(ABC):
    """The base class of models: frozen settings, and a `fit` that returns a scorer.

    Settings are given by name. `recsmith models NAME` lists those of each model.

    Args:
        half_life: Days after which an event counts half.
        trend: How much to favour items that sell now.
        trend_days: The days that count as recent for the trend.
        popularity_power: Scores are multiplied by this power of an item's buyers.
        position_decay: In a history, an event counts this share of one in the next basket.
        own_bonus: How much a user's own items gain, where repeats count.

    Raises:
        SettingError: A setting is unknown or out of range.

    Example:
        >>> rs.EASE(l2=200, half_life=90)
    """

    name: ClassVar[str]
    #: Whether it is one of the baselines that a neural model has to beat.
    simple: ClassVar[bool] = True
    #: False where `compare` has its equal or better among the other models.
    compared: ClassVar[bool] = True
    #: True for a model of what users have again, which makes sense only with `repeats`.
    counts_repeats: ClassVar[bool] = False
    #: False where the fitted model cannot be saved, and so cannot be shipped.
    savable: ClassVar[bool] = True

    half_life: float | None = setting(
        None,
        "Days after which an event counts half.",
        one_of(None, 720, 360, 180, 90, 30, 7),
        above=0,
        needs="time",
    )
    trend: float = setting(
        0.0,
        "How much to favour items that sell now: the power of their share of recent buyers.",
        one_of(0, 0.15, 0.3, 0.45, 0.6, 0.8, 1, 1.3, 1.6, 2),
        below=4,
        needs="time",
        after_fit=True,
    )
    trend_days: float = setting(
        7.0,
        "The days that count as recent for the trend.",
        one_of(3, 7, 14, 21, 30, 60, 120, 365),
        above=0,
        needs="time",
        after_fit=True,
    )
    position_decay: float = setting(
        1.0,
        "In a history, an event counts this share of one in the next basket or click.",
        one_of(1, 0.98, 0.95, 0.9, 0.85, 0.8, 0.7, 0.6, 0.5, 0.35, 0.2),
        above=0,
        most=1,
        needs="order",
        after_fit=True,
    )
    own_bonus: float = setting(
        0.0,
        "What a user's own items gain where repeats count, in multiples of a usual best score.",
        one_of(0, 0.1, 0.2, 0.35, 0.5, 0.7, 1, 1.4, 2, 3, 5, 8, 15),
        below=1e6,
        needs="repeats",
        after_fit=True,
    )
    popularity_power: float = setting(
        0.0,
        "Scores are multiplied by this power of an item's buyers. Below 0 favours rare items.",
        one_of(-0.5, -0.4, -0.3, -0.25, -0.2, -0.15, -0.1, -0.05, 0, 0.05, 0.1, 0.2, 0.3, 0.5),
        least=-2,
        most=2,
        after_fit=True,
    )

    #: The settings that were passed by name. It is a field so that `replace` carries it over.
    given: frozenset[str] | None = field(default=None, compare=False, repr=False)

    def __new__(cls, *positional: Any, given: Any = None, **values: Any) -> Self:
        known = settings_of(cls)
        if positional:
            raise SettingError(
                f"Settings are given by name, as {cls.__name__}({next(iter(known))}=...)."
            )
        for name in values.keys() - known:
            raise SettingError(f"{cls.name} has no setting {name!r}; {suggest(name, known)}")
        model = super().__new__(cls)
        vars(model)["_passed"] = frozenset(values)
        return model

    def __post_init__(self) -> None:
        passed = vars(self).pop("_passed")
        object.__setattr__(self, "given", passed if self.given is None else self.given)
        for name, declared in settings_of(type(self)).items():
            object.__setattr__(self, name, declared.checked(getattr(self, name)))

    @abstractmethod
    def fit(self, x: CSR, context: FitContext) -> Fitted:
        """Fit the model. This is the one method that a new model has to write.

        Args:
            x: The weighted users x items matrix. `x.to_scipy()` gives it as a SciPy array.
            context: The events, the seed and the threads.

        Returns:
            A `Fitted` that holds the scorer.
        """

    def fit_to(self, context: FitContext) -> Fitted:
        """Weigh the events, and fit to that matrix."""
        data = context.data
        trend_factors(data, self.trend, self.trend_days)  # lacking times, fail before the fit
        x = context.cached("matrix", self.weighting, lambda: self.weighting.matrix(data))
        fitted = self._for_sample(context.user_share).fit(x, context)
        if not (isinstance(fitted, Fitted) and isinstance(fitted.scorer, Scorer)):
            raise TrainingError(f"The fit of {self.name} must return rs.Fitted(scorer).")
        if not fitted.scorer.covers(x.width):
            raise TrainingError(f"The weights of {self.name} are not for its {x.width:,} items.")
        return fitted

    def _for_sample(self, share: float) -> Self:
        """The best penalty grows about as the root of the users, so a sample gets a smaller one."""
        penalties = [name for name, each in settings_of(type(self)).items() if each.penalty]
        smaller = {name: getattr(self, name) * share**0.5 for name in penalties}
        return replace(self, **smaller) if smaller and share < 1 else self

    def obstacle(self, test: Evaluator) -> str:
        """Why it cannot take part in a comparison, if it cannot."""
        if self.counts_repeats and not test.repeats:
            return "It ranks a user's own items, which count only with --repeats."
        return "" if test.can_rank(self.weighting) else "Cannot place an item that has no events."

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        """Whether `compare` tries it unasked."""
        return cls.compared

    def with_repeats(self, given: bool | None) -> bool:
        """Whether lists may hold items already had: as given, or else as the model needs."""
        if given is None and self.counts_repeats:
            log.info("%s ranks a user's own items, so repeats count.", self.name)
        return self.counts_repeats if given is None else given

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        """With the choices that depend on the size of a log, such as a solver, made for `shape`.

        A search fixes them for all the data, so that what it tests is what is shipped.
        """
        return self

    def without_effect(self, split: Split) -> set[str]:
        """The settings that do nothing beside the others, and so are not searched."""
        return set()

    def require_extras(self) -> None:  # noqa: B027
        """Raise if an optional dependency is missing."""

    @property
    def stochastic(self) -> bool:
        """Whether the seed matters."""
        return False

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.half_life, self.counts_repeats)

    def adjusted(self, scorer: Scorer) -> Scorer:
        """The fitted scorer under those of the model's own settings that need no new fit."""
        return scorer

    def ranker(self, scorer: Scorer, data: Interactions) -> Ranker:
        """The fitted scorer with all that is applied after fitting."""
        weighting = replace(self.weighting.fitted(data), position_decay=self.position_decay)
        data = weighting.scope(data)
        trend = trend_factors(data, self.trend, self.trend_days, self.popularity_power)
        ranker = Ranker(self.adjusted(scorer), weighting, recent_popularity(data), trend)
        if not self.own_bonus:
            return ranker
        users = np.arange(min(len(data.users), BONUS_USERS), dtype=np.int32)  # in random order
        history = data.histories(data.users, data.items).block(0, len(users))
        return ranker.with_bonus(self.own_bonus, Request(history, users, history.disliked()))

    def as_fitted(self, fitted: Fitted) -> Self:
        """The settings that give the same fit at once, with nothing left to find."""
        return replace(self, **fitted.found)

    @property
    def settings(self) -> dict[str, Any]:
        """As plain values, fit for JSON."""
        return {name: _plain(getattr(self, name)) for name in settings_of(type(self))}

    @property
    def fixed(self) -> frozenset[str]:
        """The settings that a search leaves alone: those given, and any changed since."""
        return (self.given or frozenset()) | {
            name
            for name, each in settings_of(type(self)).items()
            if getattr(self, name) != (each.convert(each.default) if each.convert else each.default)
        }

    @property
    def title(self) -> str:
        """What a verdict calls it."""
        return self.name

    def describe_settings(self) -> str:
        """Those that differ from the defaults, as `--set` takes them."""
        declared = settings_of(type(self))
        changed = {n: v for n, v in self.settings.items() if v != declared[n].default}
        return " ".join(f"{name}={spell(value)}" for name, value in changed.items())


def _plain(value: Any) -> Any:
    if isinstance(value, Model):
        return {"name": value.name, "settings": value.settings}
    return tuple(map(_plain, value)) if isinstance(value, tuple) else value
