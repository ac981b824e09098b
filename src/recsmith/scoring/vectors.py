"""Looking inside a scorer."""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.errors import SettingError
from recsmith.kernels.rows import Rows
from recsmith.runtime.memory import require_memory
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Layers, Variational
from recsmith.scoring.linear import DenseWeights, FactoredWeights, SparseWeights
from recsmith.scoring.scorer import Request, Scorer


class Vectors(NamedTuple):
    """A row of `values` for each of `ids`."""

    ids: Array
    values: Floats


def as_embedding(scorer: Scorer, name: str) -> Embedding:
    if not isinstance(scorer, Embedding):
        raise SettingError(f"{name} has no vectors; fit pure-svd, ials or an autoencoder.")
    return scorer


def as_variational(scorer: Scorer, name: str) -> Variational:
    if not (isinstance(scorer, Embedding) and isinstance(scorer.encoder, Variational)):
        raise SettingError(f"{name} has no distribution for a user; fit mult-vae.")
    return scorer.encoder


def item_item(scorer: Scorer, name: str, rows: Array, items: int) -> Floats:
    """The given rows of the S for which scores are `history @ S`, less any bias."""
    scorer = scorer.portable()
    if not _is_linear(scorer):
        raise SettingError(
            f"{name} is not linear in the history; fit linear-ae, ease, slim or item-knn."
        )
    require_memory(
        8.0 * len(rows) * items, "The item-item matrix", "ask for the rows of some items"
    )
    units = Rows.units(rows, items)
    scorer = DenseWeights(scorer.weights) if isinstance(scorer, DenseWeights) else scorer
    return scorer.scores(Request((units,), np.full(len(rows), -1, np.int32), units))


def _is_linear(scorer: Scorer) -> bool:
    if not isinstance(scorer, Embedding):
        return type(scorer) in (DenseWeights, SparseWeights, FactoredWeights)
    encoder = scorer.encoder
    plain = isinstance(encoder, Layers) and not encoder.unit_length and encoder.user_vectors is None
    return (
        isinstance(encoder, Layers)
        and plain
        and scorer.bias is None
        and all(layer.bias is None and layer.activation == "identity" for layer in encoder.layers)
    )
