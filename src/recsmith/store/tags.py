"""The only classes that loading constructs, each under a tag that never changes.

A class may be renamed or moved, if its line here follows. Its fields are part of the format.
"""

from importlib import import_module
from typing import Any

from recsmith.errors import StoreError
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.scorer import REGISTERED_SCORERS

# A module is imported only for a model that has one of its classes.
CLASSES = {
    "catalogue": "data.catalogue.Catalogue",
    "ids": "data.ids.Ids",
    "events": "data.history.Events",
    "history": "data.history.History",
    "interactions": "data.interactions.Interactions",
    "weighting": "data.weighting.Weighting",
    "read-report": "data.report.ReadReport",
    "numbers": "features.columns.Numbers",
    "encoded": "features.table.Encoded",
    "features": "features.table.Features",
    "terms": "features.columns.Terms",
    "directions": "features.columns.Vectors",
    "penalty": "kernels.least_squares.Penalty",
    "csr": "kernels.csr.CSR",
    "scales": "kernels.topk.Scales",
    "sequence-design": "neural.config.SequenceConfig",
    "saved-sequence": "neural.towers.saved_sequence.SavedSequence",
    "trees": "kernels.trees.Trees",
    "boosted": "scoring.boosted.Boosted",
    "pair-features": "scoring.pair_features.PairFeatures",
    "table-column": "scoring.pair_features.TableColumn",
    "content-neighbours": "scoring.content.ContentNeighbours",
    "own-items": "scoring.counts.OwnItems",
    "same-for-all": "scoring.counts.SameForAll",
    "embedding": "scoring.embedding.Embedding",
    "layer": "scoring.encoders.Layer",
    "layers": "scoring.encoders.Layers",
    "least-squares": "scoring.encoders.LeastSquares",
    "variational": "scoring.encoders.Variational",
    "index": "scoring.index.Index",
    "dense-weights": "scoring.linear.DenseWeights",
    "factored-weights": "scoring.linear.FactoredWeights",
    "filtered-graph": "scoring.linear.FilteredGraph",
    "sparse-weights": "scoring.linear.SparseWeights",
    "mixture": "scoring.mixture.Mixture",
    "neighbours": "scoring.neighbours.Neighbours",
    "through-neighbours": "scoring.neighbours.ThroughNeighbours",
    "ranker": "scoring.ranker.Ranker",
    "feature-input": "scoring.towers.FeatureInput",
    "tower": "scoring.towers.Tower",
    "two-towers": "scoring.towers.TwoTowers",
    "user-tower": "scoring.towers.UserTower",
    "sparse-with-bias": "scoring.linear.SparseWithBias",
    "new-items": "scoring.new_items.NewItems",
    "rules": "scoring.rules.Rules",
    "rule-arrays": "recommender.attributes.RuleArrays",
    "caps": "recommender.attributes.Caps",
    "stored-weighting": "store.migrations.StoredWeighting",
}
_TAGS = {f"recsmith.{path}": tag for tag, path in CLASSES.items()}
REGISTERED = "registered:"  # goes before another package's tag, which so never meets one of ours


def tag_of(value: object) -> str | None:
    """None for what cannot be saved."""
    kind = type(value)
    if REGISTERED_SCORERS.get(tag := getattr(kind, "tag", "")) is kind:
        return REGISTERED + tag
    return _TAGS.get(f"{kind.__module__}.{kind.__name__}")


def is_savable(ranker: Ranker) -> bool:
    scorer = ranker.scorer
    return tag_of(scorer) is not None and all(map(is_savable, scorer.members))


def constructed(tag: str, fields: dict[str, Any]) -> Any:
    if not tag.startswith(REGISTERED):
        module, _, name = CLASSES[tag].rpartition(".")
        return getattr(import_module(f"recsmith.{module}"), name)(**fields)
    from recsmith.models.registry import MODELS

    MODELS.load_plugins()
    if (tag := tag.removeprefix(REGISTERED)) not in REGISTERED_SCORERS:
        raise StoreError(f"This model needs the scorer {tag!r}; install or import its package.")
    return REGISTERED_SCORERS[tag](**fields)
