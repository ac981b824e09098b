"""scores = x W_e W_d, so the item-item matrix S = W_e W_d has a rank of at most `hidden`.

Tied, S is symmetric and positive semi-definite, and its optimum under MSE is PureSVD. Untied, it
is asymmetric SVD.
"""

from dataclasses import dataclass

from recsmith.models.autoencoders.denoising import AutoencoderModel
from recsmith.models.settings import Range, inherited, log_range, setting
from recsmith.neural.design import Design, LossName


@dataclass(frozen=True, kw_only=True)
class LinearAE(AutoencoderModel):
    """An autoencoder with no bias and no activation: a low-rank item-item model."""

    name = "linear-ae"
    compared = False

    hidden: int = setting(64, "The rank.", log_range(16, 256), least=1)
    loss: LossName = inherited("mse")
    corruption: float = inherited(0.0, Range(0, 0.6, step=0.1))
    learning_rate: float = inherited(0.001, log_range(3e-4, 5e-3))
    weight_decay: float = inherited(0.2, log_range(0.02, 1))

    def architecture(self) -> Design:
        return Design(sizes=(self.hidden,), bias=False, unit_length=False)
