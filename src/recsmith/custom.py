"""All that a network of your own needs, in one place. Needs PyTorch; see docs/autoencoders.md."""

from recsmith.models.neural import NeuralModel
from recsmith.models.settings import Range, inherited, log_range, one_of, setting
from recsmith.neural.batches import Batch, drop, salt, unit_length
from recsmith.neural.losses import LOSSES, SampledOutput, output_loss, sampled_zeros
from recsmith.neural.network import Network, Table, exported
from recsmith.neural.products import bag_product
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Layer, Layers

__all__ = [
    "LOSSES",
    "Batch",
    "Embedding",
    "Layer",
    "Layers",
    "Network",
    "NeuralModel",
    "Range",
    "SampledOutput",
    "Table",
    "bag_product",
    "drop",
    "exported",
    "inherited",
    "log_range",
    "one_of",
    "output_loss",
    "salt",
    "sampled_zeros",
    "setting",
    "unit_length",
]
