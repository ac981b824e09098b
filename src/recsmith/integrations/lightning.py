"""Any neural model as a LightningModule, with a DataModule. Needs the `lightning` extra.

data = DataModule(split)
module = Module(rs.CDAE(), data)
Trainer(max_epochs=30).fit(module, data)
module.recommender()
"""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning.pytorch import LightningDataModule, LightningModule
from torch import Tensor
from torch.utils.data import DataLoader

from recsmith import split as splits
from recsmith.data.split import Split
from recsmith.errors import SettingError, TrainingError
from recsmith.evaluation import metrics
from recsmith.evaluation.evaluator import Evaluator
from recsmith.models.base import FitContext, Fitted
from recsmith.models.neural import TrainedModel
from recsmith.models.registry import ModelLike, as_model
from recsmith.neural.batches import Matrix
from recsmith.neural.network import Network, Table
from recsmith.neural.optimiser import adamw_groups
from recsmith.neural.trainer import new_average, update_average
from recsmith.recommender import Recommender
from recsmith.recommender.fitting import equipped
from recsmith.runtime.executor import Executor
from recsmith.scoring.rules import NO_RULES
from recsmith.store.migrations import with_renamed_layers

LOGGED = ("precision", "recall", "ndcg")
USERS_PER_RANKING = 2048


class DataModule(LightningDataModule):
    """A batch is a tensor of users' positions; their histories stay sparse, beside the network.

    The network trains on `split.validation.train` and is validated on the rest of `split.train`.
    With `refit`, it trains on all of `split.train`, and there is no validation.

    Args:
        split: A `Split`, or data for `split.auto`.
        refit: Whether to train on all of `split.train`.
        repeats: Whether items that a user already has may be recommended and count as hits.
        batch_size: The users in a step, over all devices. By default, the model's own.

    Raises:
        DataError: The data cannot be read or split.

    Example:
        >>> data = rs.lightning.DataModule(split)
    """

    def __init__(
        self,
        split: Split | Any,
        *,
        refit: bool = False,
        repeats: bool = False,
        batch_size: int | None = None,
    ) -> None:
        super().__init__()
        split = split if isinstance(split, Split) else splits.auto(split)
        self.data = split.train if refit else split.validation.train
        self.validation = None if refit else Evaluator(split.validation, repeats, len(split.train))
        told = replace(split, train=self.data, past=split.train)
        self.test = Evaluator(told, repeats, len(told.test))
        self.repeats, self.batch_size = repeats, batch_size

    def train_dataloader(self) -> DataLoader[int]:
        """A batch, of the model's own size or the one given, is shared among the devices."""
        assert self.trainer is not None
        module = self.trainer.lightning_module
        assert isinstance(module, Module)
        x = module.matrix.x
        size = (self.batch_size or module.model.users_per_step(x)) / self.trainer.world_size
        return _loader(np.flatnonzero(x.lengths), math.ceil(size), shuffle=True)

    def val_dataloader(self) -> DataLoader[int] | list[DataLoader[int]]:
        return [] if self.validation is None else _loader(np.arange(len(self.validation)))

    def test_dataloader(self) -> DataLoader[int]:
        return _loader(np.arange(len(self.test)))

    def predict_dataloader(self) -> DataLoader[int]:
        return _loader(self.data.users.natural_order())


class Module(LightningModule):
    """Logs `loss`, and `val_` and `test_` precision, recall and ndcg at `k`.

    As in `rs.fit`, what is validated and served is a running average of the weights.

    Args:
        model: A neural model, its class or its name.
        data: The `DataModule`.
        k: The length of the lists that are measured.

    Raises:
        SettingError: The model is not trained by gradient.

    Example:
        >>> Trainer(max_epochs=30).fit(rs.lightning.Module(rs.CDAE(), data), data)
    """

    epochs: Tensor

    def __init__(self, model: ModelLike | dict[str, Any], data: DataModule, k: int = 20) -> None:
        super().__init__()
        chosen = as_model(model)
        if not isinstance(chosen, TrainedModel):
            raise SettingError(f"{chosen.name} is not trained by gradient; fit it with rs.fit.")
        self.model, self.data, self.k = chosen, data, k
        self.save_hyperparameters(
            {"model": {"name": chosen.name, "settings": chosen.settings}, "k": k}
        )
        context = FitContext(data.data, repeats=data.repeats)
        self.matrix = Matrix(chosen.training_matrix(chosen.weighting.matrix(data.data), context))
        self.network = chosen.build(self.matrix.x, context)
        for table in self.network.modules():
            if isinstance(table, Table):
                table.by_rows = False
        for weights in self.network.parameters():
            weights.requires_grad_(weights.numel() > 0)  # DDP would wait for an empty one
        self.served = new_average(self.network)
        if self.served is not self.network:
            self.served.requires_grad_(False)
        self.register_buffer("epochs", torch.zeros((), dtype=torch.int64))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        steps = self.trainer.estimated_stepping_batches / max(self.trainer.max_epochs or 1, 1)
        if not 0 < steps < math.inf or (self.trainer.max_epochs or 0) < 1:
            steps = self.matrix.x.n_rows / self.model.users_per_step(self.matrix.x)
        rate = self.model.learning_rate
        return torch.optim.AdamW(
            adamw_groups(self.network, rate, self.model.weight_decay, steps), rate
        )

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["state_dict"] = with_renamed_layers(checkpoint["state_dict"])

    def training_step(self, users: Tensor, number: int) -> Tensor:
        """The loss's value costs a third of a step, so it is taken where it is logged."""
        trainer = self.trainer
        every = max(getattr(trainer, "log_every_n_steps", 1), 1)
        logged = (trainer.global_step + 1) % every == 0
        self.network.measuring = logged or trainer.is_last_batch
        loss = self.network.train().loss(self.matrix.cut(users))
        if self.network.measuring:
            if not loss.isfinite():
                raise TrainingError(f"{self.model.name} diverged; lower its learning_rate.")
            self.log(
                "loss",
                loss,
                prog_bar=True,
                on_epoch=True,
                on_step=True,
                batch_size=len(users),
                sync_dist=True,
            )
        return loss

    def on_train_batch_end(self, *_: Any) -> None:
        if self.trainer.is_last_batch:
            self.epochs += 1
            update_average(self.served, self.network, int(self.epochs))

    def on_validation_start(self) -> None:
        self._ranker = self.model.ranker(self._trained().validation_scorer(), self.data.data)

    def on_test_start(self) -> None:
        self.on_validation_start()

    def on_predict_start(self) -> None:
        self._recommender = self.recommender()

    def validation_step(self, users: Tensor, number: int) -> None:
        assert self.data.validation is not None
        self._judge("val", self.data.validation, users)

    def test_step(self, users: Tensor, number: int) -> None:
        self._judge("test", self.data.test, users)

    def predict_step(self, users: Tensor, number: int) -> Any:
        """The lists of these users, as `recommend` gives them."""
        return self._recommender.recommend(
            self.data.data.users.listed(users.cpu().numpy()), k=self.k
        )

    def recommender(self) -> Recommender:
        """The trained network as an ordinary model, which keeps no tie to this module.

        Returns:
            The `Recommender`.

        Example:
            >>> module.recommender().save("model")
        """
        network = copy.deepcopy(self._trained()).cpu()
        fitted = Fitted(
            network.scorer(), found={"epochs": max(1, int(self.epochs))}, state=network.state()
        )
        training = FitContext(self.data.data, repeats=self.data.repeats)
        made = Recommender.assembled(self.model, training, fitted)
        return equipped(made, True, NO_RULES, training.run, training.executor)

    def _trained(self) -> Network:
        return (self.served if self.epochs else self.network).eval()

    def _judge(self, stage: str, evaluator: Evaluator, users: Tensor) -> None:
        rows = users.cpu().numpy().astype(np.int32)
        hits = evaluator.hits(
            evaluator.lists(self._ranker, self.k, Executor(torch.get_num_threads()), rows), rows
        )
        for name in LOGGED:
            mean = float(metrics.PER_USER[name](hits, evaluator.relevant[rows], self.k).mean())
            self.log(
                f"{stage}_{name}",
                mean,
                prog_bar=name == "ndcg",
                batch_size=len(rows),
                sync_dist=True,
            )


def _loader(users: Any, size: int = USERS_PER_RANKING, shuffle: bool = False) -> DataLoader[int]:
    return DataLoader(users.tolist(), batch_size=size, shuffle=shuffle)
