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
from recsmith.neural.losses import LOSSES, output_loss, product_precision
from recsmith.neural.network import Network, Table, exported
from recsmith.neural.products import bag_product
from recsmith.neural.towers.objectives import OBJECTIVES, NegativeSampler, Scores
from recsmith.neural.towers.tower import Tower, new_table
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.scorer import Request, Scorer
from recsmith.scoring.towers import SequenceReader, TwoTowers, UserTower

# An item's profile is a sample of its users, so that popular items do not slow a step.
MAX_USERS_IN_PROFILE = 100
BIAS_START = 0.5  # times the log of popularity


class _Step(NamedTuple):
    """The items that a step needs. `batch` and `sampled` name them by their place in `columns`."""

    columns: Tensor | None  # None for all items
    batch: Batch
    sampled: Tensor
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
        self.sampler = NegativeSampler(x, config)
        plain = self.users.terms is None and config.items.inputs == {"id"}
        self.capturable = self.sampler.takes_all and plain and config.sequence is None

    def loss(self, batch: Batch) -> Tensor:
        sampled = self.sampler(batch)
        step = self._step(batch, sampled, self.sampler.takes_all)
        batch, own = step.batch, self.users.inputs(batch.users, sampled.device)
        sums, events = self._per_user(batch, own, step.table)
        users, items = self._with_bias(self.users.finish(sums), step.items, step.columns)
        if self.config.loss == "softmax":
            seen, loss = batch.with_values(batch.values - events.values), LOSSES["multinomial"]
            return output_loss(users, items, None, events, loss, None, self.measuring, seen)
        owned = batch.dense(len(items)) != 0
        if self.sampler.takes_all:
            negatives = product(users, items)
            positives = negatives.view(-1).index_select(0, events.rows * len(items) + events.items)
        else:
            owned = owned.index_select(1, step.sampled)
            negatives = product(users, items.index_select(0, step.sampled))
            positives = pair_scores(users, items, events)
        scores = Scores(events, positives, negatives, owned, self.sampler.log_draws[sampled])
        return OBJECTIVES[self.config.loss](scores, self.config.negatives) / len(batch.users)

    def _step(self, batch: Batch, sampled: Tensor, takes_all: bool) -> _Step:
        """Run the item tower on the batch's items and the sampled ones."""
        columns = None
        if not takes_all:
            columns, places = torch.unique(torch.cat((batch.items, sampled)), return_inverse=True)
            batch, sampled = batch._replace(items=places[: -len(sampled)]), places[-len(sampled) :]
        items = self.items.finish(self.items.inputs(columns, sampled.device))
        table = items if self.history is None else self.history.rows(columns)
        return _Step(columns, batch, sampled, items, table)

    def _with_bias(
        self, users: Tensor, items: Tensor, columns: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self.item_bias is None:
            return users, items
        return with_column(users, items, self.item_bias.rows(columns))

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
        return self.on_device() if self.sampler.log_draws.is_cuda else self.scorer()

    def on_device(self) -> OnDevice:
        """Users are encoded on the host, and all items are scored and ranked on the device."""
        host, device = self.scorer(), self.sampler.log_draws.device
        items = torch.from_numpy(host.item_vectors).to(device)
        bias = 0 if self.item_bias is None else self.item_bias.weight.detach()[:, 0]

        def score(request: Request) -> Tensor:
            users = host.encoder.encode(request)
            return torch.from_numpy(users).to(device) @ items.T + bias

        return OnDevice(score, host.logits)

    def decay_of(self, name: str, usual: float) -> float:
        """Like biases, the gains of normalisation layers have no weight decay."""
        return super().decay_of(name, usual) if self.get_parameter(name).dim() > 1 else 0.0


def with_column(users: Tensor, items: Tensor, column: Tensor) -> tuple[Tensor, Tensor]:
    """Vectors whose products have `column`, a number for each item, added."""
    return functional.pad(users, (0, 1), value=1.0), torch.cat((items, column), 1)


def pair_scores(users: Tensor, items: Tensor, events: Batch) -> Tensor:
    return (users.index_select(0, events.rows) * items.index_select(0, events.items)).sum(1)


def product(users: Tensor, items: Tensor) -> Tensor:
    fast = product_precision(items)
    return (users.to(fast) @ items.to(fast).T).to(items.dtype)


def _sampled_columns(x: CSR) -> CSR:
    columns = x.with_values(np.ones(len(x.values))).transposed()  # users are in random order
    places = np.arange(len(columns.indices)) - columns.indptr[columns.row_numbers()]
    return columns.select(places < MAX_USERS_IN_PROFILE).at_unit_length()
