"""The one network behind every autoencoder. A model is a `Design` of it."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from recsmith.kernels.csr import CSR
from recsmith.neural import noise
from recsmith.neural.bags import bag_product
from recsmith.neural.batches import Batch
from recsmith.neural.design import Design
from recsmith.neural.layers import exported_layer, linear
from recsmith.neural.losses import LOSSES, output_loss
from recsmith.neural.negatives import SampledOutput, sampled_zeros
from recsmith.neural.network import Network, exported
from recsmith.neural.table import Table
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Encoder, Layer, Layers, Variational
from recsmith.scoring.on_device import OnDevice
from recsmith.scoring.scorer import Request, Scorer

ACTIVATIONS = {"identity": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}


class AutoencoderNetwork(Network):
    """history -> encoder table -> inner layers -> decoder table -> a score for every item."""

    users_seen: Tensor

    def __init__(self, x: CSR, design: Design) -> None:
        super().__init__()
        self.design, self.objective, sizes = design, LOSSES[design.loss], design.sizes
        self.users, self.items = x.shape
        self.capturable = not design.sampled
        self.activate = ACTIVATIONS[design.activation]()
        self.encoder = Table(_glorot(x.width, sizes[0]), "items")
        self.decoder = None if design.tied else Table(_glorot(x.width, sizes[-1]), "items")
        self.user_vectors = (
            None if design.user_decay is None else Table(torch.zeros(x.n_rows, sizes[0]), "users")
        )
        self.inner = nn.ModuleList(linear(*pair, design.bias) for pair in pairwise(sizes))
        code = design.code
        self.log_variance = None if code is None else linear(sizes[code - 1], sizes[code])
        self.first_bias = nn.Parameter(torch.zeros(sizes[0])) if design.bias else None
        self.rating_scale = _rating_scale(x) if design.ratings else None
        start = self.objective.start(
            torch.from_numpy((x.column_counts() + 0.5) / (x.n_rows + 1)).float()
        )
        self.item_bias = (
            Table((0 * start if design.ratings else start)[:, None], "items")
            if design.bias
            else None
        )
        self.sampler = SampledOutput(x, design.sampled) if design.sampled else None
        self.register_buffer("users_seen", torch.zeros((), dtype=torch.int64))

    def loss(self, batch: Batch) -> Tensor:
        design, target = self.design, self._centred(batch)
        seen = noise.drop(
            noise.salt(self._scaled(target), design.salt, self.items), design.corruption
        )
        inputs: Tensor = self.encoder.weight
        outputs: Tensor = (self.decoder or self.encoder).weight
        columns, zeros = None, None
        if self.sampler is not None:
            columns, target, zeros = self.sampler(target)
            seen, inputs, outputs = self._rows_for(seen.without_zeros(), columns)
        if design.ratings:
            zeros = outputs.new_zeros(())
        elif design.negatives is not None:
            draws = sampled_zeros(target, design.negatives, len(outputs))
            zeros = draws if zeros is None else draws.mul_(zeros / zeros.mean())
        own = None if self.user_vectors is None else self.user_vectors.rows(batch.users)
        hidden, divergence = self._encode(bag_product(seen, inputs), own)
        bias = None if self.item_bias is None else self.item_bias.rows(columns)[:, 0]
        loss = output_loss(hidden, outputs, bias, target, self.objective, zeros, self.measuring)
        if divergence is None:
            return loss
        self.users_seen += len(batch.users)
        return (
            loss
            + design.beta
            * (self.users_seen / (design.anneal * self.users + 1e-9)).clamp_max(1)
            * divergence
        )

    @torch.no_grad()
    def scores(self, batch: Batch) -> Tensor:
        """As it predicts, in `eval` mode. The user -1 is one whom training never saw."""
        own = None
        if self.user_vectors is not None:
            own = self.user_vectors.weight[batch.users] * (batch.users >= 0)[:, None]
        hidden, _ = self._encode(
            bag_product(self._scaled(self._centred(batch)), self.encoder.weight), own
        )
        scores = hidden @ (self.decoder or self.encoder).weight.T
        return scores if self.item_bias is None else scores.add_(self._output_bias())

    def scorer(self) -> Embedding:
        design = self.design
        first = (
            exported(self.encoder.weight),
            None if self.first_bias is None else exported(self.first_bias),
        )
        layers = [Layer(*first, design.activation)]
        for at, layer in enumerate(self.inner, 1):
            layers.append(
                exported_layer(layer, "identity" if at == design.code else design.activation)
            )
        own = None if self.user_vectors is None else exported(self.user_vectors.weight)
        centre = 0.0 if self.rating_scale is None else self.rating_scale[1]
        encoder: Encoder = Layers(tuple(layers[: design.code]), design.unit_length, own, centre)
        if design.code is not None and self.log_variance is not None:
            mean, *later = layers[design.code :]
            encoder = Variational(
                encoder, mean, exported_layer(self.log_variance, "identity"), tuple(later)
            )
        table = first[0] if self.decoder is None else exported(self.decoder.weight)
        bias = None if self.item_bias is None else exported(self._output_bias())
        return Embedding(encoder, table, bias, self.objective.logits, self.rating_scale)

    def validation_scorer(self) -> Scorer:
        return (
            self.scorer()
            if self.design.ratings or not self.users_seen.is_cuda
            else self.on_device()
        )

    def on_device(self) -> OnDevice:
        def score(request: Request) -> Tensor:
            users = torch.from_numpy(request.users).to(self.users_seen.device).long()
            return self.scores(Batch.of(request.matrix, users))

        return OnDevice(score, self.objective.logits)

    def decay_of(self, name: str, usual: float) -> float:
        own = self.design.user_decay
        return (
            own
            if own is not None and name.startswith("user_vectors")
            else super().decay_of(name, usual)
        )

    def _encode(self, product: Tensor, own: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """The last hidden layer, and the mean KL divergence of a variational code from N(0, I)."""
        for extra in (own, self.first_bias):
            product = product if extra is None else product + extra
        hidden, divergence = self.activate(product), None
        for at, layer in enumerate(self.inner, 1):
            if at != self.design.code or self.log_variance is None:
                hidden = self.activate(layer(hidden))
                continue
            mean, log_variance = layer(hidden), self.log_variance(hidden)
            divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / (
                2 * len(mean)
            )
            hidden = reparametrised(mean, log_variance) if self.training else mean
        return hidden, divergence

    def _rows_for(self, seen: Batch, columns: Tensor) -> tuple[Batch, Tensor, Tensor]:
        """The input by position among the encoder's rows that it needs, and the decoder's rows."""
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
        return noise.unit_length(batch) if self.design.unit_length else batch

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


def reparametrised(mean: Tensor, log_variance: Tensor) -> Tensor:
    """z = mu + sigma * eps, with eps ~ N(0, 1)"""
    return mean + (log_variance / 2).exp() * torch.randn_like(mean)


def _rating_scale(x: CSR) -> tuple[float, float, float]:
    return (
        round(float(x.values.min()), 4),
        float(x.values.mean(dtype=float)),
        round(float(x.values.max()), 4),
    )


def _glorot(rows: int, columns: int) -> Tensor:
    return nn.init.xavier_uniform_(torch.empty(rows, columns))
