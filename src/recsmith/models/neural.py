"""What all neural models share: their training settings, and how they find when to stop."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from recsmith.data import split
from recsmith.errors import DataError
from recsmith.evaluation.judge import Judge
from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Model, Training
from recsmith.models.settings import log_range, setting
from recsmith.runtime.extras import require_extra
from recsmith.scoring.scorer import Scorer

if TYPE_CHECKING:
    from recsmith.neural.network import Network

STOPPING_SHARE = 0.1
STOPPING_USERS = 10_000


@dataclass(frozen=True, kw_only=True)
class NeuralModel(Model):
    simple = False

    epochs: int | None = setting(
        None,
        "Passes over the data. By default, as many as help on a held-out slice of it.",
        least=1,
    )
    batch_size: int = setting(256, "The most users in a step.", least=1)
    learning_rate: float = setting(0.01, "Adam's step size.", log_range(2e-3, 3e-2), above=0)
    weight_decay: float = setting(
        0.08, "The rate at which weights shrink, per epoch.", log_range(0.01, 0.5)
    )

    @abstractmethod
    def network(self, x: Rows) -> "Network":
        """A new network for this matrix. PyTorch is seeded by then."""

    def require_extras(self) -> None:
        require_extra("deep", "A neural model")

    @property
    def stochastic(self) -> bool:
        return True

    def fit(self, x: Rows, training: Training) -> Fitted:
        self.require_extras()
        from recsmith.neural.trainer import Schedule, train

        judge = training.validation
        if self.epochs is None and judge is None:
            found = self._find_stopping_point(training)
            return replace(self.as_fitted(found).fit(x, training), curve=found.curve)
        schedule = Schedule(
            self.name, self.batch_size, self.learning_rate, self.weight_decay, self.epochs
        )
        if self.epochs is None and judge is not None:

            def quality(scorer: Scorer) -> float:
                return judge.quality(
                    replace(self, trend=0).ranker(scorer, training.data),
                    self.weightings,
                    training.k,
                )

            schedule = replace(schedule, quality=quality, rival=training.rival)
        trained = train(lambda: self.network(x), x, schedule, training.run)
        assert trained.scorer is not None
        return Fitted(
            trained.scorer,
            f"Trained {self.name} for {trained.epochs} epochs.",
            {"epochs": trained.epochs},
            trained.curve,
            trained.cut_short,
        )

    def _find_stopping_point(self, training: Training) -> Fitted:
        try:
            part = split.holdout(training.data, STOPPING_SHARE, seed=training.run.seed)
            judge = Judge(part, most_users=STOPPING_USERS)
        except DataError as error:
            raise DataError(
                f"No user has two items, so {self.name} cannot find when to stop; set its epochs."
            ) from error
        return self.fit_to(replace(training, data=part.train, validation=judge))[1]
