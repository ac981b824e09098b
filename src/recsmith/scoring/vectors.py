"""Looking inside a scorer."""

from typing import NamedTuple

from recsmith.arrays import Array, Floats
from recsmith.errors import SettingError
from recsmith.runtime.memory import require_memory
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.encoders import Variational
from recsmith.scoring.linear import DenseWeights
from recsmith.scoring.scorer import Request, Scorer


class Vectors(NamedTuple):
    """A row of `values` for each of `ids`."""

    ids: Array
    values: Floats


def predicts_ratings(scorer: Scorer) -> bool:
    return isinstance(scorer, Embedding) and scorer.rating_scale is not None


def as_embedding(scorer: Scorer, name: str) -> Embedding:
    if not isinstance(scorer, Embedding):
        raise SettingError(f"{name} has no vectors; fit ials, two-tower or an autoencoder.")
    return scorer


def as_variational(scorer: Scorer, name: str) -> Variational:
    if not (isinstance(scorer, Embedding) and isinstance(scorer.encoder, Variational)):
        raise SettingError(f"{name} has no distribution for a user; fit mult-vae.")
    return scorer.encoder


def item_item(scorer: Scorer, name: str, rows: Array, items: int) -> Floats:
    """The given rows of the S for which scores are `history @ S`, less any bias."""
    if not scorer.linear:
        raise SettingError(
            f"{name} is not linear in the history; fit linear-ae, ease, slim or item-knn."
        )
    require_memory(
        8.0 * len(rows) * items, "The item-item matrix", "ask for the rows of some items"
    )
    scorer = DenseWeights(scorer.weights) if isinstance(scorer, DenseWeights) else scorer
    return scorer.scores(Request.of_items(rows, items))
