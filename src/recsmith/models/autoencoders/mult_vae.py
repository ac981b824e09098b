"""Mult-VAE (Liang et al. 2018). The encoder gives mu and log sigma^2, and

    z = mu + sigma * eps,  eps ~ N(0, I)
    loss = -sum_i x_i log softmax(f(z))_i + beta KL(N(mu, sigma^2) || N(0, I))

with beta rising from 0 to its cap. Prediction uses mu.
"""

from dataclasses import dataclass, replace

from recsmith.models.autoencoders.mult_dae import MultDAE
from recsmith.models.settings import as_tuple, log_range, setting
from recsmith.neural.design import Design


@dataclass(frozen=True, kw_only=True)
class MultVAE(MultDAE):
    """Mult-DAE with a distribution for each user, from which varied lists can be drawn."""

    name = "mult-vae"

    beta: float = setting(0.05, "The cap on the weight of the KL divergence.", log_range(0.01, 0.5))
    anneal: float = setting(10.0, "The epochs over which that weight rises to its cap.")

    def architecture(self) -> Design:
        code = len(as_tuple(self.hidden))
        return replace(super().architecture(), code=code, beta=self.beta, anneal=self.anneal)
