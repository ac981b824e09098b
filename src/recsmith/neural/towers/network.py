"""score = user_tower(user) . item_tower(item)

A step takes whole users, so a user's vector is made once for all their events, and the item tower
runs only on those events and the sampled negatives.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch, drop, unit_length
from recsmith.neural.config import TwoTowerConfig
from recsmith.neural.network import Network, Table, exported
from recsmith.neural.products import bag_product, pair_product
from recsmith.neural.towers.objectives import OBJECTIVES, Scores
from recsmith.neural.towers.sampled_softmax import (
    Places,
    PopularitySampler,
    among,
    contrastive_loss,
    softmax_loss,
)
from recsmith.neural.towers.tower import Tower, new_table
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.scorer import Request, Scorer
from recsmith.scoring.towers import SequenceReader, TwoTowers, UserTower

# An item's profile is a sample of its users, so that popular items do not slow a step.
MAX_USERS_IN_PROFILE = 100
BIAS_START = 0.5  # times the log of popularity


class Step(NamedTuple):
    """The items that a step needs. `batch` and `sampled` name them by their place in `columns`."""

    columns: Tensor | None  # None for all items
    batch: Batch
    sampled: Tensor
    log_weights: Tensor  # of how many items of the catalogue each sampled one stands for
    items: Tensor  # the vectors that score
    table: Tensor  # and those that a history is read by


class TwoTowerNetwork(Network):
    """`x` has only the users who have events and the items that have interactions."""

    def __init__(self, x: CSR, config: TwoTowerConfig) -> None:
        super().__init__()
        self.config, self.profile = config, "profile" in config.users.inputs
        cosine = config.temperature is not None
        length = None if config.temperature is None else 1 / config.temperature
        self.users = Tower(config.users, "users", x.n_rows, config, length)
        self.trains = x.lengths > 0  # someone with only low ratings has an ID, and no event
        if self.users.ids is not None:
            self.users.ids.weight.data[torch.from_numpy(~self.trains)] = 0
        columns = _sampled_columns(x) if "profile" in config.items.inputs else None
        self.items = Tower(config.items, "items", x.width, config, 1.0 if cosine else None, columns)
        self.reads_history = self.profile or config.sequence is not None
        untied = self.reads_history and not config.tied
        self.history = new_table(x.width, config.factors, "items") if untied else None
        # A cosine has no room for popularity. Items that features place could have no bias.
        biased, logs = cosine and self.items.terms is None, np.log(x.column_counts() + 1.0)
        start = torch.from_numpy(BIAS_START * (logs - logs.mean())).float()[:, None]
        self.item_bias = Table(start, "items") if biased else None
        self.negatives = PopularitySampler(x, config)
        plain = self.users.terms is None and config.items.inputs == {"id"}
        self.capturable = self.negatives.takes_all and plain and config.sequence is None

    def loss(self, batch: Batch) -> Tensor:
        step = self._step(batch)
        own = self.users.inputs(batch.users, batch.users.device)
        sums, events = self._per_user(step.batch, own, step.table)
        total = self._total_loss(self.users.finish(sums), step, events, self._owned(step))
        return total / len(batch.users)

    def _total_loss(self, users: Tensor, step: Step, targets: Batch, closed: Places) -> Tensor:
        """`closed` has the places of a users x `step.sampled` matrix that are no negatives."""
        positives = pair_product(users, step.items, targets)
        negatives, shift = step.items.index_select(0, step.sampled), step.log_weights
        is_softmax = self.config.loss not in OBJECTIVES
        if self.item_bias is not None:
            bias = self.item_bias.rows(step.columns)[:, 0]
            positives = positives + bias.index_select(0, targets.items)
            shift = shift * is_softmax + bias.index_select(0, step.sampled)
        if is_softmax or self.item_bias is not None:
            # Added within the product, it spares a pass over the scores.
            users = functional.pad(users, (0, 1), value=1.0)
            negatives = torch.cat((negatives, shift[:, None]), 1)
        if is_softmax:
            apart = self.config.loss == "contrastive" and self.config.sequence is None
            loss = contrastive_loss if apart else softmax_loss
            return loss(users, negatives, closed, targets, positives)
        scores = users @ negatives.T
        owned = scores.new_zeros(scores.shape).bool()
        owned[closed] = True
        objective = OBJECTIVES[self.config.loss]
        return objective(Scores(targets, positives, scores, owned), self.config.negatives)

    def _step(self, batch: Batch) -> Step:
        """Draw the negatives, and run the item tower on them and on the batch's items."""
        (sampled, log_weights), columns = self.negatives(), None
        if not self.negatives.takes_all:
            columns, places = torch.unique(torch.cat((batch.items, sampled)), return_inverse=True)
            batch, sampled = batch._replace(items=places[: -len(sampled)]), places[-len(sampled) :]
        items = self.items.finish(self.items.inputs(columns, sampled.device))
        table = items if self.history is None else self.history.rows(columns)
        return Step(columns, batch, sampled, log_weights, items, table)

    def _owned(self, step: Step) -> Places:
        batch = step.batch
        if self.negatives.takes_all:  # no shape may depend on the data, so padding repeats an entry
            real = batch.values != 0
            return batch.rows * real, batch.items.where(real, batch.items[0])
        entries, columns = among(batch.items, step.sampled, len(step.items))
        return batch.rows[entries], columns

    def _per_user(self, batch: Batch, own: Tensor, table: Tensor) -> tuple[Tensor, Batch]:
        """Return an input for each user, and the target events, whose `users` are batch rows."""
        events = batch._replace(users=torch.arange(len(own), device=own.device))
        if not self.profile:
            return own, events
        seen = drop(unit_length(batch), self.config.corruption)
        if self.config.corruption:  # what the tower saw would be too easy to find
            events = events.with_values(events.values * (seen.values == 0))
        return own + self.users.id_dropout(bag_product(seen, table)), events

    def scorer(self) -> TwoTowers:
        (item_tower, sums), (user_tower, own) = self.items.exported(), self.users.exported()
        assert sums is not None
        vectors, knows, reader = item_tower.finish(sums), None, self._reader()
        table = vectors if self.history is None else exported(self.history.weight)
        if own is not None:
            encoded = self.config.users.encoded
            knows = np.zeros(len(own), bool) if encoded is None else encoded.known
            knows[: self.users.count] |= self.trains & (self.users.ids is not None)
        read_by = table if self.reads_history else None
        encoder = UserTower(
            user_tower, own, knows, read_by, self.profile, reader, self.config.repeats
        )
        return TwoTowers(
            item_vectors=vectors,
            encoder=encoder,
            bias=None if self.item_bias is None else exported(self.item_bias.weight[:, 0]),
            logits=self.config.loss != "mse",
            item_tower=item_tower,
        )

    def _reader(self) -> SequenceReader | None:
        return None

    def validation_scorer(self) -> Scorer:
        return self.on_device() if self.negatives.log_draws.is_cuda else self.scorer()

    def on_device(self) -> OnDevice:
        """Users are encoded on the host, and all items are scored and ranked on the device."""
        host, device = self.scorer(), self.negatives.log_draws.device
        items = torch.from_numpy(host.item_vectors).to(device)
        bias = 0 if self.item_bias is None else self.item_bias.weight.detach()[:, 0]

        def score(request: Request) -> Tensor:
            users = host.encoder.encode(request)
            return torch.from_numpy(users).to(device) @ items.T + bias

        return OnDevice(score, host.logits)

    def decay_of(self, name: str, usual: float) -> float:
        """Like biases, the gains of normalisation layers have no weight decay."""
        return super().decay_of(name, usual) if self.get_parameter(name).dim() > 1 else 0.0


def _sampled_columns(x: CSR) -> CSR:
    columns = x.with_values(np.ones(len(x.values))).transposed()  # users are in random order
    places = np.arange(len(columns.indices)) - columns.indptr[columns.row_numbers()]
    return columns.select(places < MAX_USERS_IN_PROFILE).at_unit_length()
