"""Mult-VAE and Mult-DAE (Liang et al. 2018). x~ is the history at unit length, after dropout.

    mu, log sigma^2 = g(x~)
    z = mu + sigma * eps,  eps ~ N(0, I)
    loss = -sum_i x_i log softmax(f(z))_i + beta KL(N(mu, sigma^2) || N(0, I))

beta rises from 0 to its cap, and prediction uses z = mu. Mult-DAE has the same layers (hidden,
latent, hidden) and likelihood, with a plain code and no KL term.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from recsmith.kernels.csr import CSR
from recsmith.models.autoencoders.base import AutoencoderModel, LazyClass
from recsmith.models.settings import as_tuple, inherited, layer_sizes, log_range, one_of, setting
from recsmith.neural.config import AutoencoderConfig, LossName
from recsmith.scoring.encoders import Layers, Variational

if TYPE_CHECKING:
    from recsmith.neural.network import Network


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

    def architecture(self) -> AutoencoderConfig:
        outer = as_tuple(self.hidden)
        return AutoencoderConfig(sizes=(*outer, self.latent, *reversed(outer)), activation="tanh")


@dataclass(frozen=True, kw_only=True)
class MultVAE(MultDAE):
    """Mult-DAE with a distribution for each user, from which varied lists can be drawn."""

    name = "mult-vae"

    beta: float = setting(0.05, "The cap on the weight of the KL divergence.", log_range(0.01, 0.5))
    anneal: float = setting(10.0, "The epochs over which that weight rises to its cap.")

    def network(self, x: CSR) -> "Network":
        return _network.value(x, self.config(x), self.beta, self.anneal)


@LazyClass
def _network() -> Callable[..., "Network"]:
    import torch
    from torch import Tensor

    from recsmith.neural.autoencoder import AutoencoderNetwork
    from recsmith.neural.batches import Batch, unit_length
    from recsmith.neural.network import exported_layer, linear

    class MultVAENetwork(AutoencoderNetwork):
        """The inner layers are the encoder's, then the one that gives mu, then the decoder's."""

        def __init__(self, x: CSR, config: AutoencoderConfig, beta: float, anneal: float) -> None:
            super().__init__(x, config)
            self.beta, self.anneal, self.code = beta, anneal, len(config.sizes) // 2
            self.log_variance = linear(config.sizes[self.code - 1], config.sizes[self.code])
            # A saved optimiser knows the parameters by their order, in which this comes last.
            item_bias = self.item_bias
            del self.item_bias
            self.item_bias = item_bias

        def loss(self, x: Batch) -> Tensor:
            corrupted = self.corrupt(unit_length(x))  # x~
            w_x, decoder_loss = self.project(corrupted, target=x)
            mu, log_var = self.encode(w_x)
            kl = (mu.square() + log_var.exp() - log_var - 1).sum() / (2 * len(mu))
            z = mu + (log_var / 2).exp() * torch.randn_like(mu)
            neg_log_likelihood = decoder_loss(self.decode(z))  # -sum_i x_i log softmax(f(z))_i
            # The count is a tensor, so that annealing goes on when a CUDA graph replays the step.
            self.users_seen += len(x.users)
            annealed = (self.users_seen / (self.anneal * self.n_users + 1e-9)).clamp_max(1)
            return neg_log_likelihood + self.beta * annealed * kl

        def encode(self, w_x: Tensor) -> tuple[Tensor, Tensor]:
            *layers, to_mu = list(self.inner)[: self.code]
            h = self.through(layers, self.first_layer(w_x))
            return to_mu(h), self.log_variance(h)

        def decode(self, z: Tensor) -> Tensor:
            return self.through(list(self.inner)[self.code :], z)

        def hidden(self, w_x: Tensor, users: Tensor) -> Tensor:
            mu, _ = self.encode(w_x)
            return self.decode(mu)

        def exported_encoder(self, layers: Layers) -> Variational:
            to_mu, *decoder = layers.layers[self.code :]
            return Variational(
                replace(layers, layers=layers.layers[: self.code]),
                replace(to_mu, activation="identity"),
                exported_layer(self.log_variance, "identity"),
                tuple(decoder),
            )

    return MultVAENetwork
