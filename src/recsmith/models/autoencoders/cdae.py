"""Collaborative denoising autoencoder (Wu et al. 2016).

    h = f(W x~ + V_u + b)
    s = W' h + b'
    loss = sum_i softplus(s_i) - x_i s_i        the logistic loss, unless `loss` names another

x~ is the history at unit length, with each entry dropped with probability `corruption` and the
rest scaled to make up for it. A user whom training never saw has V_u = 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from recsmith.kernels.csr import CSR
from recsmith.models.autoencoders.base import AutoencoderModel, LazyClass
from recsmith.models.settings import one_of, setting
from recsmith.neural.config import AutoencoderConfig
from recsmith.scoring.encoders import Activation, Layers

if TYPE_CHECKING:
    from recsmith.neural.network import Network


@dataclass(frozen=True, kw_only=True)
class CDAE(AutoencoderModel):
    """A denoising autoencoder with a vector of its own for each user."""

    name = "cdae"

    hidden: int = setting(200, "Units in the hidden layer.", one_of(100, 200, 400), least=1)
    activation: Activation = setting("sigmoid", "Of the hidden layer.", one_of("sigmoid", "tanh"))
    user_decay: float = setting(1.0, "The rate at which the users' own vectors shrink, per epoch.")

    def architecture(self) -> AutoencoderConfig:
        return AutoencoderConfig(sizes=(self.hidden,), activation=self.activation)

    def network(self, x: CSR) -> "Network":
        config = self.config(x, extra_weights=x.n_rows * self.hidden)
        return _network.value(x, config, self.user_decay)


@LazyClass
def _network() -> Callable[..., "Network"]:
    import torch
    from torch import Tensor

    from recsmith.neural.autoencoder import AutoencoderNetwork
    from recsmith.neural.batches import Batch, unit_length
    from recsmith.neural.network import Table, exported

    class CDAENetwork(AutoencoderNetwork):
        def __init__(self, x: CSR, config: AutoencoderConfig, user_decay: float) -> None:
            super().__init__(x, config)
            self.user_vectors = Table(torch.zeros(x.n_rows, config.sizes[0]), "users")
            self.user_decay = user_decay

        def loss(self, x: Batch) -> Tensor:
            corrupted = self.corrupt(unit_length(x))  # x~
            w_x, decoder_loss = self.project(corrupted, target=x)
            h = self.hidden(w_x, x.users)
            return decoder_loss(h)  # of s = W' h + b' against the clean x

        def hidden(self, w_x: Tensor, users: Tensor) -> Tensor:
            if self.training:
                v_u = self.user_vectors.rows(users)
            else:
                v_u = self.user_vectors.weight[users] * (users >= 0)[:, None]
            return self.first_layer(w_x + v_u)  # f(W x~ + V_u + b)

        def decay_of(self, name: str, usual: float) -> float:
            is_user = name.startswith("user_vectors")
            return self.user_decay if is_user else super().decay_of(name, usual)

        def exported_encoder(self, layers: Layers) -> Layers:
            return replace(layers, user_vectors=exported(self.user_vectors.weight))

    return CDAENetwork
