"""What all neural models share: their training settings, and how they find when to stop."""

import json
import sys
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from xxhash import xxh3_64

from recsmith.data import split
from recsmith.data.fingerprint import checkpoint_key
from recsmith.errors import DataError
from recsmith.evaluation.evaluator import Evaluator
from recsmith.kernels.csr import CSR
from recsmith.models.base import FitContext, Fitted, Model
from recsmith.models.portfolio import default_settings
from recsmith.models.settings import log_range, setting, settings_of
from recsmith.runtime.devices import run_on_device
from recsmith.runtime.extras import has_extra, require_extra
from recsmith.runtime.memory import require_memory
from recsmith.scoring.scorer import Scorer

if TYPE_CHECKING:
    from recsmith.neural.network import Network

# PyTorch cannot be unloaded, so it must leave room to test the simple models.
TORCH_BYTES = 8e8
STOPPING_SHARE = 0.1
STOPPING_USERS = 10_000
MAX_FULL_OUTPUT = 25_000  # items; past it, a step scores only a sample
FURTHER_TRAINING = 5  # an update trains for this part of the epochs


@dataclass(frozen=True, kw_only=True)
class TrainedModel(Model):
    """A model whose network is trained by gradient descent, for `epochs` or until it stalls."""

    simple = False

    epochs: int | None = setting(
        None,
        "Passes over the data. By default, as many as help on a held-out slice of it.",
        least=1,
    )
    batch_size: int = setting(256, "The most users in a step.", least=1)
    learning_rate: float = setting(
        0.01, "The optimiser's step size.", log_range(2e-3, 3e-2), above=0
    )
    weight_decay: float = setting(
        0.08, "The rate at which weights shrink, per epoch.", log_range(0.01, 0.5)
    )

    @abstractmethod
    def build(self, x: CSR, context: FitContext) -> "Network":
        """A new network for this matrix. PyTorch is seeded by then."""

    def users_per_step(self, x: CSR) -> int:
        return self.batch_size

    def stopping_split(self, context: FitContext) -> split.Split:
        return split.holdout(context.data, STOPPING_SHARE, seed=context.run.seed)

    def training_matrix(self, x: CSR, context: FitContext) -> CSR:
        """`x` without the users and items that have no events, of which nothing can be learnt."""
        return x.block(0, len(context.data.users)).resized(len(context.data.items))

    def obstacle(self, test: Evaluator) -> str:
        if has_extra("deep") and "torch" not in sys.modules:
            require_memory(TORCH_BYTES, "PyTorch beside the other models", "fit or tune it alone")
        return super().obstacle(test)

    def require_extras(self) -> None:
        require_extra("deep", "A neural model")
        import_module("recsmith.neural.trainer")  # takes seconds, which are no cost of any one fit

    @property
    def stochastic(self) -> bool:
        return True

    def fit(self, x: CSR, context: FitContext) -> Fitted:
        self.require_extras()
        checkpoints: list[Path] = []
        if self.epochs is None and context.validation is None:
            usual = self._usual_settings(context)
            found, curve = replace(self, **usual)._find_stopping_point(context, checkpoints)
            fitted = found._train(x, context, checkpoints)
            fitted = replace(fitted, curve=curve, found=usual | fitted.found)
        else:
            fitted = self._train(x, context, checkpoints)
        for path in checkpoints:
            with suppress(OSError):  # the folder holds something else, or cannot be written
                path.unlink(missing_ok=True)
                path.parent.rmdir()
        return fitted

    def _usual_settings(self, context: FitContext) -> dict[str, Any]:
        """The portfolio's, for a network that was told nothing about its own training."""
        declared = settings_of(type(self))
        own = declared.keys() - settings_of(Model).keys()
        if own & (self.given or set()) or any(declared[name].search for name in own & self.fixed):
            return {}
        found = default_settings(self.name, context.data, context.repeats)
        return {name: value for name, value in found.items() if name in own}

    def _find_stopping_point(
        self, context: FitContext, checkpoints: list[Path]
    ) -> tuple["TrainedModel", dict[int, float]]:
        evaluator = self._stopping_evaluator(context)
        part = evaluator.split
        on_part = replace(context, data=part.train, validation=evaluator, cache=None)
        fitted = self._train(self.weighting.matrix(part.train), on_part, checkpoints)
        return self.as_fitted(fitted), fitted.curve

    def _stopping_evaluator(self, context: FitContext) -> Evaluator:
        """Validate on the model's own kind of split, or on a random one if that is empty."""
        for kind in (type(self), TrainedModel):
            with suppress(DataError):
                part = kind.stopping_split(self, context)
                return Evaluator(part, context.repeats and part.in_order, STOPPING_USERS)
        raise DataError(
            f"No user has two items, so {self.name} cannot find when to stop; set its epochs."
        )

    def _train(self, x: CSR, context: FitContext, checkpoints: list[Path]) -> Fitted:
        from recsmith.neural.trainer import Schedule, train

        x, earlier = self.training_matrix(x, context), context.warm_start
        schedule = Schedule(
            self.name, self.users_per_step(x), self.learning_rate, self.weight_decay, self.epochs
        )
        if earlier is not None and earlier.state and self.epochs:
            further = earlier.epochs or -(-self.epochs // FURTHER_TRAINING)
            schedule = replace(schedule, epochs=further)
        if self.epochs is None and (evaluator := context.validation) is not None:

            def quality(scorer: Scorer) -> float:
                ranker = replace(self, trend=0).ranker(scorer, context.data)
                if self.weighting.ratings:
                    return evaluator.rating_quality(ranker)
                return evaluator.sample().quality(ranker, context.k, context.executor)

            schedule = replace(
                schedule, quality=quality, rival=context.rival, must_converge=context.must_converge
            )
        if context.run.checkpoints is not None:
            name = self._checkpoint_name(context, schedule.epochs)
            checkpoints.append(Path(context.run.checkpoints) / name)
            schedule = replace(schedule, checkpoint=checkpoints[-1])

        def trained(device: str) -> Fitted:
            network, epochs, curve, cut_short, losses = train(
                lambda: self._start(x, context), x, schedule, context.run, context.executor, device
            )
            return Fitted(
                network.scorer(),
                f"Trained {self.name} for {epochs} epochs.",
                {"epochs": self.epochs or epochs},
                curve,
                cut_short,
                network.state(),
                losses,
            )

        return run_on_device(context.run.device, f"Training {self.name}", trained)

    def _start(self, x: CSR, context: FitContext) -> "Network":
        network, data, earlier = self.build(x, context), context.data, context.warm_start
        if earlier is not None and earlier.state:
            before = earlier.data
            moves = {
                "users": data.users.locate(before.users),
                "items": data.items.locate(before.items),
            }
            network.take_over(earlier.state, moves)
        return network

    def _checkpoint_name(self, context: FitContext, epochs: int | None) -> str:
        """Only the same settings, seed, data and starting weights find it again."""
        evaluator, earlier = context.validation, context.warm_start
        data = checkpoint_key(context.data, evaluator.split if evaluator else None)
        task = [self.settings, epochs, context.run.seed, context.k, context.repeats, data]
        task.append(evaluator.objective.metric if evaluator else None)
        digest = xxh3_64(json.dumps([*task, version("recsmith")]).encode())
        for weights in earlier.state.values() if earlier else ():
            digest.update(np.ascontiguousarray(weights).data)
        return f"{self.name}-{digest.hexdigest()}.pt"


@dataclass(frozen=True, kw_only=True)
class NeuralModel(TrainedModel):
    """The base class for a model with a network of your own, trained on the user-item matrix.

    A subclass gives `name`, its own settings and `network`. It can then be tuned, compared and
    saved like any other model.

    Args:
        epochs: Passes over the data. By default, as many as help on a held-out slice of it.
        batch_size: The most users in a step.
        learning_rate: The optimiser's step size.
        weight_decay: The rate at which weights shrink, per epoch.

    Raises:
        SettingError: A setting is unknown or out of range.

    Example:
        >>> @dataclass(frozen=True, kw_only=True)
        ... class MyModel(custom.NeuralModel):
        ...     name = "my-model"
        ...     width: int = custom.setting(32, "Hidden units.", custom.one_of(16, 32, 64))
        ...
        ...     def network(self, x):
        ...         return MyNetwork(x.width, self.width)
    """

    @abstractmethod
    def network(self, x: CSR) -> "Network":
        """Make the network to train. PyTorch has been seeded when this is called.

        Args:
            x: The weighted training matrix, users by items.

        Returns:
            A new, untrained `Network`.
        """

    def build(self, x: CSR, context: FitContext) -> "Network":
        return self.network(x)
