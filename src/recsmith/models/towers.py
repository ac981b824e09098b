"""score = user_tower(x_u) . item_tower(x_i)

A tower sums one vector from each of its inputs, and passes the sum through its hidden layers:

    id         a vector of its own
    profile    the row (for an item, the column) of X at unit length, times a table
    features   the encoded features times a table
    sequence   the last state of attention, a GRU or an LSTM over the history in order

With IDs alone and no hidden layer this is MF. With a user's profile it is asymmetric SVD.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, Self

from recsmith.data import split as splits
from recsmith.data.catalogue import has_features
from recsmith.data.split import Split
from recsmith.data.weighting import Weighting
from recsmith.errors import SettingError
from recsmith.features.table import Features
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted
from recsmith.models.neural import MAX_FULL_OUTPUT, STOPPING_SHARE, TrainedModel
from recsmith.models.settings import (
    Range,
    as_tuple,
    inherited,
    layer_sizes,
    listed,
    log_range,
    one_of,
    setting,
)
from recsmith.neural.config import (
    Objective,
    SequenceConfig,
    SequenceKind,
    TowerConfig,
    TwoTowerConfig,
)
from recsmith.runtime.memory import require_memory
from recsmith.runtime.options import Run
from recsmith.scoring.towers import TwoTowers, latest_of_each

if TYPE_CHECKING:
    from recsmith.neural.network import Network

BPR_NEGATIVES, CONTRASTIVE_TEMPERATURE, SEQUENCE_TEMPERATURE = 16, 0.1, 0.08
FEW_NEGATIVES, MANY_NEGATIVES = 1024, 4096
EVENTS_PER_SEQUENCE_STEP = 3000
# Where an event has so many baskets before it on average, these replace the defaults.
LONG_HISTORY = 50
FOR_LONG_HISTORIES: dict[str, Any] = {"layers": 2, "dropout": 0.1, "weight_decay": 0.03}

TowerLoss = Literal["auto", "contrastive", "softmax", "bpr", "bce", "mse"]


def _inputs(name: str, *known: str) -> Callable[[Any], str | None]:
    def convert(value: Any) -> str | None:
        if value is None:
            return None
        given = {part.strip().lower() for each in listed(value) for part in str(each).split("+")}
        if not given or given - set(known):
            raise SettingError(
                f"The setting {name} must be one or more of {', '.join(known)}, not {value!r}."
            )
        return ",".join(each for each in known if each in given)

    return convert


def _hidden(value: Any) -> int | tuple[int, ...] | None:
    return None if value in (None, 0, (), []) else layer_sizes(value)


@dataclass(frozen=True, kw_only=True)
class VectorModel(TrainedModel):
    """The settings of models that score by the product of a user's and an item's vector."""

    factors: int = setting(128, "The length of all vectors.", one_of(64, 128, 256), least=1)
    negatives: int | None = setting(
        None,
        "Negatives for each event: 1 under bce and mse, and 16 under bpr.",
        least=1,
        below=1000,
    )


@dataclass(frozen=True, kw_only=True)
class TwoTower(VectorModel):
    """Users and items each through a tower of their own: of IDs, profiles, features or order."""

    name = "two-tower"

    user_input: str | None = setting(
        None,
        "Any of id, profile, features, sequence. By default profile, and features if given.",
        convert=_inputs("user_input", "id", "profile", "features", "sequence"),
    )
    item_input: str | None = setting(
        None,
        "Any of id, profile, features. By default id, and features if given.",
        convert=_inputs("item_input", "id", "profile", "features"),
    )
    user_hidden: int | tuple[int, ...] | None = setting(
        None, "Units in the user tower's hidden ReLU layers, as 256 or 256,128.", convert=_hidden
    )
    item_hidden: int | tuple[int, ...] | None = setting(
        None, "The same for the item tower.", convert=_hidden
    )
    tied: bool | None = setting(
        None,
        "Read a history by the item tower's vectors. By default, with features or a sequence.",
        one_of(None, True),
    )
    loss: TowerLoss = setting(
        "auto",
        "contrastive, softmax, bpr, bce or mse. auto is softmax for a sequence over up to 25,000 "
        "items, and else contrastive.",
    )
    temperature: float | None = setting(
        None,
        "Score by the cosine over this; 0 is the product. By default 0, and if contrastive 0.1, or "
        "0.08 for a sequence.",
        one_of(0.05, 0.07, None, 0.14, 0.2),
    )
    sampled: int | None = setting(
        None,
        "Negatives a step; a catalogue of up to so many is taken whole. By default 4096, but 1024 "
        "for a sequence, and for a larger catalogue under bpr, bce or mse.",
        least=1,
        below=10**6,
    )
    corruption: float = setting(
        0.5,
        "The share of a user's profile hidden in training.",
        Range(0.2, 0.8, step=0.1),
        below=1,
    )
    dropout: float = setting(
        0.2,
        "The share of units and of features dropped in training.",
        Range(0, 0.6, step=0.1),
        below=1,
    )
    id_dropout: float = setting(
        0.5,
        "How often a tower with features trains on those alone.",
        Range(0.1, 0.9, step=0.2),
        below=1,
    )
    sequence: SequenceKind = setting("attention", "What reads a sequence: attention, gru or lstm.")
    length: int = setting(100, "The latest events, or baskets, that a sequence holds.", least=1)
    layers: int = setting(2, "Layers of attention or recurrence.", least=1, below=100)
    heads: int = setting(2, "Attention heads.", least=1)
    learning_rate: float = inherited(0.005, log_range(1e-3, 2e-2))
    weight_decay: float = inherited(0.05, log_range(0.005, 0.5))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.in_order and self.half_life:
            raise SettingError("A sequence has order and no weights; leave out half_life.")
        if self.in_order and self.sequence == "attention" and self.factors % (2 * self.heads):
            raise SettingError(
                f"With {self.heads} heads, factors must be a multiple of {2 * self.heads}."
            )

    @property
    def in_order(self) -> bool:
        return "sequence" in (self.user_input or "")

    @property
    def weighting(self) -> Weighting:
        return Weighting(
            self.half_life,
            counts_repeats=self.in_order,
            ordered=self.in_order,
            new_items="features" in (self.item_input or "features"),
            new_users="features" in (self.user_input or "features"),
        )

    def without_effect(self, split: Split) -> set[str]:
        data = split.train
        described = has_features(data.catalogue) or has_features(data.people)
        unused = {
            "half_life": self.in_order,
            "tied": self.in_order or has_features(data.catalogue),
            "id_dropout": not described,
            "dropout": not (described or self.in_order or self.user_hidden or self.item_hidden),
            "corruption": self.in_order or "profile" not in (self.user_input or "profile"),
            "temperature": self.loss in ("bpr", "bce", "mse")
            or (self.in_order and self.loss != "contrastive"),
        }
        return {name for name, is_unused in unused.items() if is_unused}

    def resolved(self, shape: tuple[int, int], run: Run) -> Self:
        return replace(self, loss=self._objective(shape[1]))

    def _objective(self, n_items: int) -> Objective:
        if self.loss != "auto":
            return self.loss
        return "softmax" if self.in_order and n_items <= MAX_FULL_OUTPUT else "contrastive"

    def stopping_split(self, context: FitContext) -> Split:
        data = context.data
        if context.for_new_items and has_features(data.catalogue):
            return splits.cold_items(data, STOPPING_SHARE, seed=context.run.seed)
        return splits.leave_last(data) if self.in_order else super().stopping_split(context)

    def training_matrix(self, x: CSR, context: FitContext) -> CSR:
        x = super().training_matrix(x, context)
        return latest_of_each(x) if self.in_order and not context.repeats else x

    def users_per_step(self, x: CSR) -> int:
        """Each event of a sequence is an example of its own, so few users fill a step."""
        enough = max(1, round(EVENTS_PER_SEQUENCE_STEP * x.n_rows / len(x.indices)))
        return min(self.batch_size, enough) if self.in_order else self.batch_size

    def build(self, x: CSR, context: FitContext) -> "Network":
        from recsmith.neural.towers.network import TwoTowerNetwork
        from recsmith.neural.towers.sequence_network import SequenceNetwork

        items = self._tower("item", self.item_input, "id", self.item_hidden, context)
        reader = SequenceConfig(
            self.sequence, self.factors, self.layers, self.heads, self.length, self.dropout
        )
        loss = self._objective(x.width)
        usual = SEQUENCE_TEMPERATURE if self.in_order else CONTRASTIVE_TEMPERATURE
        usual *= loss == "contrastive"
        bears_many = not self.in_order and (loss == "contrastive" or x.width <= MANY_NEGATIVES)
        config = TwoTowerConfig(
            users=self._tower("user", self.user_input, "profile", self.user_hidden, context),
            items=items,
            factors=self.factors,
            loss=loss,
            sampled=self.sampled or (MANY_NEGATIVES if bears_many else FEW_NEGATIVES),
            negatives=self.negatives or (BPR_NEGATIVES if self.loss == "bpr" else 1),
            temperature=(usual if self.temperature is None else self.temperature) or None,
            tied=(self.in_order or "features" in items.inputs) if self.tied is None else self.tied,
            sequence=reader if self.in_order else None,
            repeats=context.repeats,
            corruption=self.corruption,
            dropout=self.dropout,
            id_dropout=self.id_dropout,
        )
        size = config.training_bytes(x, self.users_per_step(x))
        require_memory(size, f"Training {self.name}", "lower factors or batch_size")
        return (SequenceNetwork if self.in_order else TwoTowerNetwork)(x, config)

    def _tower(
        self, role: str, given: str | None, usual: str, hidden: Any, context: FitContext
    ) -> TowerConfig:
        data, scope = context.data, self.weighting.scope(context.data)
        table, seen, listed = (
            (data.catalogue, data.items, scope.items)
            if role == "item"
            else (data.people, data.users, scope.users)
        )
        inputs = frozenset(
            given.split(",") if given else [usual, *["features"] * has_features(table)]
        )
        if "features" not in inputs:
            return TowerConfig(inputs, as_tuple(hidden))

        def described() -> tuple[Features, Any]:
            run, earlier = context.run, _earlier_features(context, role)
            features = earlier or Features.learn(table, seen, role, run)
            return features, features.encode(table, listed, run)

        return TowerConfig(
            inputs, as_tuple(hidden), *context.cached(f"{role} features", None, described)
        )


def _earlier_features(context: FitContext, role: str) -> Features | None:
    """Return the earlier model's feature encoders, since an update trains on its weights."""
    if context.warm_start is None or not isinstance(scorer := context.warm_start.scorer, TwoTowers):
        return None
    given = (scorer.item_tower if role == "item" else scorer.encoder.tower).by_features
    return None if given is None else given.features


@dataclass(frozen=True, kw_only=True)
class SequenceTower(TwoTower):
    """The two-tower model that reads a history in order, under a name of its own for `compare`."""

    name = "sequence-tower"

    user_input: str | None = inherited("profile,sequence")
    factors: int = inherited(64)
    loss: TowerLoss = inherited("contrastive")
    dropout: float = inherited(0.3)
    layers: int = inherited(1, one_of(1, 2))
    batch_size: int = inherited(1024)
    weight_decay: float = inherited(0.1)

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return split.in_order

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        """Long histories of single events bear a deeper network, with less held back."""
        is_long = x.values.mean() >= LONG_HISTORY  # the entries number the baskets
        changes = {n: v for n, v in FOR_LONG_HISTORIES.items() if n not in self.fixed}
        if not (is_long and self.in_order and changes) or context.warm_start is not None:
            return super().fit(x, context)
        fitted = replace(self, **changes).fit(x, context)
        return replace(fitted, found=fitted.found | changes)

    def as_fitted(self, fitted: Fitted) -> Self:
        """A later fit keeps this network, even if its histories have grown long by then."""
        return replace(self, **fitted.found, given=self.fixed | FOR_LONG_HISTORIES.keys())


@dataclass(frozen=True, kw_only=True)
class MF(VectorModel):
    """Matrix factorisation by gradient. It has no place for a new user or item."""

    name = "mf"
    simple, compared = True, False

    factors: int = inherited(64, one_of(32, 64, 128, 256))
    loss: Literal["bpr", "bce", "mse", "contrastive"] = setting(
        "bpr", "bpr, bce, mse or contrastive.", one_of("bpr", "contrastive")
    )
    weight_decay: float = inherited(0.12, log_range(0.01, 0.4))

    def build(self, x: CSR, context: FitContext) -> "Network":
        return TwoTower(user_input="id", item_input="id", **self.settings).build(x, context)
