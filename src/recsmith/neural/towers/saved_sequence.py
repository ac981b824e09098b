"""A trained sequence encoder as plain arrays. Loading it needs no PyTorch, but answering does."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recsmith.arrays import Floats
from recsmith.kernels.csr import CSR
from recsmith.neural.config import SequenceConfig
from recsmith.runtime.extras import require_extra
from recsmith.runtime.threads import torch_threads
from recsmith.scoring.towers import SequenceReader

if TYPE_CHECKING:
    from recsmith.neural.towers.sequences import SequenceEncoder

EVENTS_AT_ONCE = 4000


@dataclass(frozen=True, eq=False)
class SavedSequence(SequenceReader):
    design: SequenceConfig  # the field's name is part of the saved format
    weights: dict[str, Floats]

    def last_states(self, histories: CSR, table: Floats, threads: int) -> Floats:
        encoder = self._encoder
        import torch

        from recsmith.neural.batches import Batch

        states = np.empty((histories.n_rows, table.shape[1]), np.float32)
        chunks = np.minimum(histories.lengths, self.design.length).cumsum() // EVENTS_AT_ONCE
        with torch.no_grad(), torch_threads(threads):
            for rows in np.split(np.arange(histories.n_rows), np.flatnonzero(np.diff(chunks)) + 1):
                batch = Batch.of(histories.take(rows), torch.from_numpy(rows))
                states[rows] = encoder.last_states(batch, torch.from_numpy(table)).numpy()
        return states

    @cached_property
    def _encoder(self) -> "SequenceEncoder":
        require_extra("deep", "A sequence model")
        import torch

        from recsmith.neural.towers.sequences import SequenceEncoder

        with torch.device("meta"):  # draws no random numbers
            encoder = SequenceEncoder(self.design)
        encoder.load_state_dict({n: torch.tensor(w) for n, w in self.weights.items()}, assign=True)
        return encoder.eval()
