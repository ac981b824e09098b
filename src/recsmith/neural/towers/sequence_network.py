"""The two-tower network whose user tower reads a history in order."""

from torch import Tensor
from torch.nn import functional

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.config import TwoTowerConfig
from recsmith.neural.network import exported
from recsmith.neural.towers.baskets import Baskets
from recsmith.neural.towers.network import TwoTowerNetwork, pair_scores, product, with_column
from recsmith.neural.towers.next_items import NextItems
from recsmith.neural.towers.objectives import OBJECTIVES, Scores
from recsmith.neural.towers.sampled_softmax import PopularitySampler, softmax_loss
from recsmith.neural.towers.saved_sequence import SavedSequence
from recsmith.neural.towers.sequences import SequenceEncoder


class SequenceNetwork(TwoTowerNetwork):
    """Each basket that another follows is an example, which has that one's items to find.

    `x` has an entry for each item of each basket, and its values number a user's baskets.
    """

    steps_between_averages, usual_steps = 24, 700
    min_gain = 1.01  # it is judged on one event a user, which is noisy

    def __init__(self, x: CSR, config: TwoTowerConfig) -> None:
        super().__init__(x, config)
        assert config.sequence is not None
        self.sequence = SequenceEncoder(config.sequence)
        self.negatives = PopularitySampler(x, config)

    def loss(self, batch: Batch) -> Tensor:
        sampled, log_weights = self.negatives()
        step = self._step(batch, sampled, self.negatives.takes_all)
        baskets = Baskets.of(step.batch)
        users = self._user_vectors(batch.users, baskets.without_last(), step.table)
        users, items = self._with_bias(users, step.items, step.columns)
        following = NextItems(baskets, self.config.repeats)
        targets, closed = following.targets(), following.closed(step.sampled, len(items))
        positives = pair_scores(users, items, targets)
        negatives = items.index_select(0, step.sampled)
        if self.config.loss in ("softmax", "contrastive"):
            users, negatives = self._with_shift(users, negatives, log_weights[:, None])
            return softmax_loss(users, negatives, closed, targets, positives) / len(batch.users)
        scores = product(users, negatives)
        owned = scores.new_zeros(scores.shape).bool()
        owned[closed] = True
        total = OBJECTIVES[self.config.loss](
            Scores(targets, positives, scores, owned, -log_weights), self.config.negatives
        )
        return total / len(batch.users)

    def _user_vectors(self, users: Tensor, past: Baskets, table: Tensor) -> Tensor:
        """One for each basket of `past`."""
        states = self.sequence(past, table)
        if self.profile:
            states = states + past.running_profiles(table)
        own = self.users.inputs(users, table.device).index_select(0, past.events.users)
        return self.users.finish(own + self.users.id_dropout(states))

    def _with_shift(self, users: Tensor, items: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        """Add a number to each item's scores within the product, which spares a pass over it."""
        if self.item_bias is None:
            return with_column(users, items, shift)
        return users, items + functional.pad(shift, (self.config.factors, 0))

    def _reader(self) -> SavedSequence:
        weights = {name: exported(each) for name, each in self.sequence.state_dict().items()}
        return SavedSequence(self.sequence.config, weights)
