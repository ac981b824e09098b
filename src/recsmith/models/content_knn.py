from dataclasses import dataclass

from recsmith.data.catalogue import has_features
from recsmith.data.recency import Weighting
from recsmith.data.split import Split
from recsmith.errors import DataError
from recsmith.features.table import Features
from recsmith.kernels.rows import Rows
from recsmith.models.base import Fitted, Model, Training
from recsmith.models.settings import log_range, setting
from recsmith.scoring.content import ContentNeighbours


@dataclass(frozen=True, kw_only=True)
class ContentKNN(Model):
    """Each item of a history votes for those with the most alike features. Needs --items."""

    name = "content-knn"

    neighbours: int = setting(
        200, "How many of the most similar are kept.", log_range(10, 1000), least=1
    )

    @classmethod
    def suits(cls, split: Split, repeats: bool) -> bool:
        return has_features(split.train.catalogue)

    @property
    def weighting(self) -> Weighting:
        return Weighting(self.half_life, new_items=True)

    def fit(self, x: Rows, training: Training) -> Fitted:
        table, items = training.data.catalogue, self.weighting.scope(training.data).items
        device = training.run.device
        features = training.share(
            "terms", None, lambda: Features.learn(table, items, "item", device)
        )
        encoded = training.share("content", None, lambda: features.encode(table, items, device))
        if not encoded.known.any():
            raise DataError("No two items have a feature in common; give --items more columns.")
        return Fitted(ContentNeighbours.of(features, encoded, self.neighbours))
