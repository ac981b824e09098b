"""Collaborative denoising autoencoder (Wu et al. 2016).

    h = f(W x~ + V_u + b),  scores = W' h + b'

x~ is the history at unit length, with each entry dropped with probability `corruption` and the
rest scaled to make up for it. The loss is logistic. A user whom training never saw has V_u = 0.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from recsmith.kernels.rows import Rows
from recsmith.models.neural import NeuralModel
from recsmith.models.settings import Range, one_of, setting
from recsmith.runtime.memory import require_memory
from recsmith.scoring.encoders import Activation

if TYPE_CHECKING:
    from recsmith.neural.network import Network


@dataclass(frozen=True, kw_only=True)
class CDAE(NeuralModel):
    """A denoising autoencoder with a vector of its own for each user."""

    name = "cdae"

    hidden: int = setting(200, "Units in the hidden layer.", one_of(100, 200, 400), least=1)
    corruption: float = setting(
        0.5, "The share of a history dropped in training.", Range(0.2, 0.8, step=0.1), below=1
    )
    activation: Activation = setting("sigmoid", "Of the hidden layer.", one_of("sigmoid", "tanh"))
    user_decay: float = setting(
        0.5, "The share by which a user's vector shrinks each epoch.", below=1
    )

    def network(self, x: Rows) -> "Network":
        from recsmith.neural.autoencoder import AutoencoderNetwork

        weights = (2 * x.width + x.height) * self.hidden
        size = 4.0 * (7 * weights + 2 * min(self.batch_size, x.height) * x.width)
        require_memory(size, f"Training {self.name}", "lower hidden or batch_size")
        return AutoencoderNetwork(x, self.hidden, self.activation, self.corruption, self.user_decay)
