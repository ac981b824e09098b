"""CDAE's network."""

import numpy as np
import torch
from torch import Tensor, nn

from recsmith.kernels.rows import Rows
from recsmith.neural import noise
from recsmith.neural.adam import Group
from recsmith.neural.bags import bag_product
from recsmith.neural.batches import Batch
from recsmith.neural.losses import Logistic, output_loss
from recsmith.neural.network import Network, exported
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Activation, Layer, Layers

ACTIVATIONS = {"identity": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}


class AutoencoderNetwork(Network):
    def __init__(
        self, x: Rows, hidden: int, activation: Activation, corruption: float, user_decay: float
    ) -> None:
        super().__init__()
        self.activation, self.corruption, self.user_decay = activation, corruption, user_decay
        self.activate = ACTIVATIONS[activation]()
        self.encoder = nn.Parameter(nn.init.xavier_uniform_(torch.empty(x.width, hidden)))
        self.decoder = nn.Parameter(nn.init.xavier_uniform_(torch.empty(x.width, hidden)))
        self.user_vectors = nn.Parameter(torch.zeros(x.height, hidden))
        self.hidden_bias = nn.Parameter(torch.zeros(hidden))
        share = (x.column_counts() + 0.5) / (x.height + 1)
        self.bias = nn.Parameter(torch.tensor(np.log(share / (1 - share)), dtype=torch.float32))

    def loss(self, batch: Batch, measure: bool) -> Tensor:
        seen = noise.drop(noise.unit_length(batch), self.corruption)
        own = nn.functional.embedding(batch.users, self.user_vectors, sparse=True)
        hidden = self.activate(bag_product(seen, self.encoder) + own + self.hidden_bias)
        target = batch.with_values(batch.values.clamp_max(1))
        return output_loss(hidden, self.decoder, self.bias, target, Logistic(), measure)

    def scorer(self) -> Embedding:
        layer = Layer(exported(self.encoder), exported(self.hidden_bias), self.activation)
        encoder = Layers((layer,), True, exported(self.user_vectors))
        return Embedding(encoder, exported(self.decoder), exported(self.bias), logits=True)

    def groups(self, shrink: float) -> list[Group]:
        return [
            Group([self.encoder, self.decoder], shrink),
            Group([self.user_vectors], self.user_decay),
            Group([self.hidden_bias, self.bias]),
        ]
