"""The two-tower network whose user tower reads a history in order."""

from torch import Tensor

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch
from recsmith.neural.config import TwoTowerConfig
from recsmith.neural.network import exported
from recsmith.neural.towers.baskets import Baskets
from recsmith.neural.towers.network import TwoTowerNetwork
from recsmith.neural.towers.next_items import NextItems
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

    def loss(self, batch: Batch) -> Tensor:
        step = self._step(batch)
        baskets = Baskets.of(step.batch)
        users = self._user_vectors(batch.users, baskets.without_last(), step.table)
        following = NextItems(baskets, self.config.repeats)
        closed = following.closed(step.sampled, len(step.items))
        return self._total_loss(users, step, following.targets(), closed) / len(batch.users)

    def _user_vectors(self, users: Tensor, past: Baskets, table: Tensor) -> Tensor:
        """One for each basket of `past`."""
        states = self.sequence(past, table)
        if self.profile:
            states = states + past.running_profiles(table)
        own = self.users.inputs(users, table.device).index_select(0, past.events.users)
        return self.users.finish(own + self.users.id_dropout(states))

    def _reader(self) -> SavedSequence:
        weights = {name: exported(each) for name, each in self.sequence.state_dict().items()}
        return SavedSequence(self.sequence.config, weights)
