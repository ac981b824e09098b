"""score = user_tower(user) . item_tower(item)

A step takes whole users, so a user's vector is made once for all their events, and the item tower
runs only on those events and the sampled negatives.
"""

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
from recsmith.neural.towers.saved_sequence import SavedSequence
from recsmith.neural.towers.sequences import (
    SequenceEncoder,
    earlier_items,
    events_after,
    in_order,
    running_profiles,
)
from recsmith.neural.towers.tower import Tower, new_table
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.scorer import Request, Scorer
from recsmith.scoring.towers import TwoTowers, UserTower

# An item's profile is a sample of its users, so that popular items do not slow a step.
MAX_USERS_IN_PROFILE = 100
BIAS_START = 0.5  # times the log of popularity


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
        self.sequence = None if config.sequence is None else SequenceEncoder(config.sequence)
        self.reads_history = self.profile or self.sequence is not None
        untied = self.reads_history and not config.tied
        self.history = new_table(x.width, config.factors, "items") if untied else None
        # A cosine has no room for popularity. Items that features place could have no bias.
        biased, logs = cosine and self.items.terms is None, np.log(x.column_counts() + 1.0)
        start = torch.from_numpy(BIAS_START * (logs - logs.mean())).float()[:, None]
        self.item_bias = Table(start, "items") if biased else None
        self.sampler = NegativeSampler(x, config)
        plain = self.users.terms is None and config.items.inputs == {"id"}
        self.capturable = self.sampler.takes_all and plain and self.sequence is None

    def loss(self, batch: Batch) -> Tensor:
        device, sampled, columns = batch.items.device, self.sampler(batch), None
        log_draws = self.sampler.log_draws[sampled]
        if not self.sampler.takes_all:
            columns, places = torch.unique(torch.cat((batch.items, sampled)), return_inverse=True)
            batch, sampled = batch._replace(items=places[: -len(sampled)]), places[-len(sampled) :]
        items = self.items.finish(self.items.inputs(columns, device))
        table = items if self.history is None else self.history.rows(columns)
        batch = batch if self.sequence is None else in_order(batch)
        rows = self._per_user if self.sequence is None else self._per_event
        sums, events = rows(batch, self.users.inputs(batch.users, device), table)
        users, items = self._with_bias(self.users.finish(sums), items, columns)
        if len(users) == 0:  # no history of this batch has a second event
            return 0 * (users.sum() + items.sum())
        if self.config.loss == "softmax":
            return self._softmax(users, items, batch, events) / len(batch.users)
        owned = batch.dense(len(items)) != 0
        if self.sampler.takes_all:
            negatives = _product(users, items)
            positives = negatives.view(-1).index_select(0, events.rows * len(items) + events.items)
        else:
            owned = owned.index_select(1, sampled)
            negatives = _product(users, items.index_select(0, sampled))
            pairs = users.index_select(0, events.rows) * items.index_select(0, events.items)
            positives = pairs.sum(1)
        owned = owned.index_select(0, events.users)
        scores = Scores(events, positives, negatives, owned, log_draws)
        return OBJECTIVES[self.config.loss](scores, self.config.negatives) / len(batch.users)

    def _softmax(self, users: Tensor, items: Tensor, batch: Batch, events: Batch) -> Tensor:
        """The softmax loss over all items, except those that the user tower had as input."""
        if self.sequence is None:
            seen = batch.with_values(batch.values - events.values)
        else:
            seen = earlier_items(batch, events)
        loss = LOSSES["multinomial"]
        return len(users) * output_loss(
            users, items, None, events, loss, None, self.measuring, seen
        )

    def _with_bias(
        self, users: Tensor, items: Tensor, columns: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        if self.item_bias is None:
            return users, items
        return functional.pad(users, (0, 1), value=1.0), torch.cat(
            (items, self.item_bias.rows(columns)), 1
        )

    def _per_user(self, batch: Batch, own: Tensor, table: Tensor) -> tuple[Tensor, Batch]:
        """Return an input for each user, and the target events, whose `users` are batch rows."""
        events = batch._replace(users=torch.arange(len(own), device=own.device))
        if not self.profile:
            return own, events
        seen = drop(unit_length(batch), self.config.corruption)
        if self.config.corruption:  # what the tower saw would be too easy to find
            events = events.with_values(events.values * (seen.values == 0))
        return own + self.users.id_dropout(bag_product(seen, table)), events

    def _per_event(self, batch: Batch, own: Tensor, table: Tensor) -> tuple[Tensor, Batch]:
        """Return an input for each event but a user's last, and the next events as targets."""
        assert self.sequence is not None
        goes_on = events_after(batch) > 0
        past, following = batch.select(goes_on), batch.items[goes_on.roll(1)]
        states = self.sequence(past, table)
        if self.profile:
            states = states + running_profiles(past, table)
        rows = torch.arange(len(states) + 1, device=own.device)
        events = Batch(past.rows, rows, rows[:-1], following, past.values)
        return own.index_select(0, past.rows) + self.users.id_dropout(states), events

    def scorer(self) -> TwoTowers:
        (item_tower, sums), (user_tower, own) = self.items.exported(), self.users.exported()
        assert sums is not None
        vectors, knows, reader = item_tower.finish(sums), None, None
        table = vectors if self.history is None else exported(self.history.weight)
        if own is not None:
            encoded = self.config.users.encoded
            knows = np.zeros(len(own), bool) if encoded is None else encoded.known
            knows[: self.users.count] |= self.trains & (self.users.ids is not None)
        if self.sequence is not None:
            weights = {name: exported(each) for name, each in self.sequence.state_dict().items()}
            reader = SavedSequence(self.sequence.config, weights)
        encoder = UserTower(
            user_tower, own, knows, table if self.reads_history else None, self.profile, reader
        )
        return TwoTowers(
            item_vectors=vectors,
            encoder=encoder,
            bias=None if self.item_bias is None else exported(self.item_bias.weight[:, 0]),
            logits=self.config.loss != "mse",
            item_tower=item_tower,
        )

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


def _product(users: Tensor, items: Tensor) -> Tensor:
    fast = product_precision(items)
    return (users.to(fast) @ items.to(fast).T).to(items.dtype)


def _sampled_columns(x: CSR) -> CSR:
    columns = x.with_values(np.ones(len(x.values))).transposed()  # users are in random order
    places = np.arange(len(columns.indices)) - columns.indptr[columns.row_numbers()]
    return columns.select(places < MAX_USERS_IN_PROFILE).at_unit_length()
