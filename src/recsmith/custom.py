"""All that a network of your own needs, in one place. Needs PyTorch; see docs/autoencoders.md."""

from recsmith.models.neural import NeuralModel
from recsmith.models.settings import Range, inherited, log_range, one_of, setting
from recsmith.neural.bags import bag_product
from recsmith.neural.batches import Batch
from recsmith.neural.losses import LOSSES, output_loss
from recsmith.neural.negatives import SampledOutput, sampled_zeros
from recsmith.neural.network import Network, exported
from recsmith.neural.noise import drop, salt, unit_length
from recsmith.neural.table import Table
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
