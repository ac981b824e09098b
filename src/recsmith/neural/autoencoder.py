"""The layers, noise and output that the autoencoders share."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from recsmith.kernels.csr import CSR
from recsmith.neural.batches import Batch, drop, salt, unit_length
from recsmith.neural.config import AutoencoderConfig
from recsmith.neural.losses import LOSSES, SampledOutput, output_loss, sampled_zeros
from recsmith.neural.network import Network, Table, exported, exported_layer, linear
from recsmith.neural.products import bag_product
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Encoder, Layer, Layers
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.scorer import Request, Scorer

ACTIVATIONS = {"identity": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}


class AutoencoderNetwork(Network):
    """history -> encoder table -> inner layers -> decoder table -> a score for every item.

    A subclass changes what happens between the two tables, in `loss`, `hidden` and
    `exported_encoder`.
    """

    users_seen: Tensor  # a saved counter, for a loss that changes as training goes on

    def __init__(self, x: CSR, config: AutoencoderConfig) -> None:
        super().__init__()
        self.config, self.objective, sizes = config, LOSSES[config.loss], config.sizes
        self.n_users, self.n_items = x.shape
        self.capturable = not config.sampled
        self.activate = ACTIVATIONS[config.activation]()
        self.encoder = Table(_glorot(x.width, sizes[0]), "items")
        self.decoder = None if config.tied else Table(_glorot(x.width, sizes[-1]), "items")
        self.inner = nn.ModuleList(linear(*pair, config.bias) for pair in pairwise(sizes))
        self.first_bias = nn.Parameter(torch.zeros(sizes[0])) if config.bias else None
        self.rating_scale = _rating_scale(x) if config.ratings else None
        start = self.objective.start(
            torch.from_numpy((x.column_counts() + 0.5) / (x.n_rows + 1)).float()
        )
        self.item_bias = (
            Table((0 * start if config.ratings else start)[:, None], "items")
            if config.bias
            else None
        )
        self.sampler = SampledOutput(x, config.sampled) if config.sampled else None
        self.register_buffer("users_seen", torch.zeros((), dtype=torch.int64))

    def loss(self, batch: Batch) -> Tensor:
        target = self._centred(batch)
        product, decoder_loss = self.project(self.corrupt(self._scaled(target)), target)
        return decoder_loss(self.hidden(product, batch.users))

    def corrupt(self, batch: Batch) -> Batch:
        """Add false items at the rate `salt`, then apply dropout at the rate `corruption`."""
        return drop(salt(batch, self.config.salt, self.n_items), self.config.corruption)

    def project(self, inputs: Batch, target: Batch) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        """Return `inputs @ W`, and a function that decodes a hidden layer and gives its loss.

        They come together because a sampled step takes the rows of both tables at once.
        """
        encoder: Tensor = self.encoder.weight
        decoder: Tensor = (self.decoder or self.encoder).weight
        columns, zeros = None, None
        if self.sampler is not None:
            columns, target, zeros = self.sampler(target)
            inputs, encoder, decoder = self._sampled_rows(inputs.without_zeros(), columns)
        if self.config.ratings:
            zeros = decoder.new_zeros(())
        elif self.config.negatives is not None:
            draws = sampled_zeros(target, self.config.negatives, len(decoder))
            zeros = draws if zeros is None else draws.mul_(zeros / zeros.mean())

        def decoder_loss(hidden: Tensor) -> Tensor:
            bias = None if self.item_bias is None else self.item_bias.rows(columns)[:, 0]
            return output_loss(hidden, decoder, bias, target, self.objective, zeros, self.measuring)

        return bag_product(inputs, encoder), decoder_loss

    def hidden(self, product: Tensor, users: Tensor) -> Tensor:
        """Compute the last hidden layer from `inputs @ W`."""
        return self.through(self.inner, self.first_layer(product))

    def first_layer(self, product: Tensor) -> Tensor:
        """Add the bias and apply the activation."""
        biased = product if self.first_bias is None else product + self.first_bias
        hidden: Tensor = self.activate(biased)
        return hidden

    def through(self, layers: Iterable[nn.Module], hidden: Tensor) -> Tensor:
        for layer in layers:
            hidden = self.activate(layer(hidden))
        return hidden

    @torch.no_grad()
    def scores(self, batch: Batch) -> Tensor:
        """Score all items, in `eval` mode. The user -1 is one whom training never saw."""
        product = bag_product(self._scaled(self._centred(batch)), self.encoder.weight)
        scores = self.hidden(product, batch.users) @ (self.decoder or self.encoder).weight.T
        return scores if self.item_bias is None else scores.add_(self._output_bias())

    def scorer(self) -> Embedding:
        config, weights = self.config, exported(self.encoder.weight)
        first_bias = None if self.first_bias is None else exported(self.first_bias)
        layers = (
            Layer(weights, first_bias, config.activation),
            *(exported_layer(layer, config.activation) for layer in self.inner),
        )
        centre = 0.0 if self.rating_scale is None else self.rating_scale[1]
        encoder = self.exported_encoder(Layers(layers, config.unit_length, centre=centre))
        table = weights if self.decoder is None else exported(self.decoder.weight)
        bias = None if self.item_bias is None else exported(self._output_bias())
        return Embedding(encoder, table, bias, self.objective.logits, self.rating_scale)

    def exported_encoder(self, layers: Layers) -> Encoder:
        """Return `hidden` in NumPy, given the shared layers."""
        return layers

    def validation_scorer(self) -> Scorer:
        return (
            self.scorer()
            if self.config.ratings or not self.users_seen.is_cuda
            else self.on_device()
        )

    def on_device(self) -> OnDevice:
        def score(request: Request) -> Tensor:
            users = torch.from_numpy(request.users).to(self.users_seen.device).long()
            return self.scores(Batch.of(request.matrix, users))

        return OnDevice(score, self.objective.logits)

    def _sampled_rows(self, seen: Batch, columns: Tensor) -> tuple[Batch, Tensor, Tensor]:
        """Return the input renumbered to the encoder rows it needs, those, and the decoder's."""
        wanted = seen.items if self.decoder is not None else torch.cat((seen.items, columns))
        items, places = torch.unique(wanted, return_inverse=True)
        inputs, entries = self.encoder.rows(items), len(seen.items)
        outputs = (
            inputs.index_select(0, places[entries:])
            if self.decoder is None
            else self.decoder.rows(columns)
        )
        return seen._replace(items=places[:entries]), inputs, outputs

    def _scaled(self, batch: Batch) -> Batch:
        return unit_length(batch) if self.config.unit_length else batch

    def _centred(self, batch: Batch) -> Batch:
        if self.rating_scale is None:
            return batch
        centred = batch.values - self.rating_scale[1]
        # A rating that equals the mean must not turn into an entry that is not there.
        return batch.with_values(centred.masked_fill_(centred == 0, 1e-9) * (batch.values != 0))

    def _output_bias(self) -> Tensor:
        assert self.item_bias is not None
        return self.item_bias.weight[:, 0] + (
            0 if self.rating_scale is None else self.rating_scale[1]
        )


def _rating_scale(x: CSR) -> tuple[float, float, float]:
    return (
        round(float(x.values.min()), 4),
        float(x.values.mean(dtype=float)),
        round(float(x.values.max()), 4),
    )


def _glorot(rows: int, columns: int) -> Tensor:
    return nn.init.xavier_uniform_(torch.empty(rows, columns))
