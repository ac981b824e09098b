"""Mult-DAE (Liang et al. 2018): minimise -sum_i x_i log softmax(f(x~))_i, with weight decay.

x~ is the history at unit length after dropout. The layers are hidden, latent, hidden.
"""

from dataclasses import dataclass

from recsmith.models.autoencoders.denoising import AutoencoderModel
from recsmith.models.settings import as_tuple, inherited, layer_sizes, log_range, one_of, setting
from recsmith.neural.design import Design, LossName


@dataclass(frozen=True, kw_only=True)
class MultDAE(AutoencoderModel):
    """A denoising autoencoder whose items compete for one budget of probability."""

    name = "mult-dae"

    hidden: int | tuple[int, ...] = setting(
        600,
        "Units in the layers before the code, as 600 or 1000,600; mirrored after it.",
        one_of(300, 600),
        convert=layer_sizes,
    )
    latent: int = setting(200, "Units in the code.", one_of(100, 200, 400), least=1)
    loss: LossName = inherited("multinomial")
    learning_rate: float = inherited(0.002, log_range(5e-4, 4e-3))
    weight_decay: float = inherited(0.1, log_range(0.02, 0.5))
    tied: bool = inherited(False, one_of(False, True))
    corruption: float = inherited(0.7)
    salt: float = inherited(0.0, one_of(0, 0.1, 0.2, 0.3, 0.4))

    def architecture(self) -> Design:
        outer = as_tuple(self.hidden)
        return Design(sizes=(*outer, self.latent, *reversed(outer)), activation="tanh")
