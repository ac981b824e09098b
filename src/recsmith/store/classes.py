"""The only classes that loading constructs. Their names and fields are part of the format."""

from importlib import import_module
from typing import Any

FORMAT = 3

# By module, which is imported only for a model that has one of them.
_STORABLE = {
    "data.catalogue": "Catalogue",
    "data.ids": "Ids",
    "data.interactions": "Events Interactions",
    "data.recency": "Weighting",
    "data.report": "ReadReport",
    "features.numbers": "Numbers",
    "features.table": "Encoded Features",
    "features.terms": "Terms",
    "features.vectors": "Directions",
    "kernels.least_squares": "Penalty",
    "kernels.csr": "CSR",
    "neural.towers.design": "SequenceDesign",
    "neural.towers.saved_sequence": "SavedSequence",
    "scoring.content": "ContentNeighbours",
    "scoring.counts": "OwnItems SameForAll",
    "scoring.embedding": "Embedding",
    "scoring.encoders": "Layer Layers LeastSquares Variational",
    "scoring.index": "Index",
    "scoring.linear": "DenseWeights FactoredWeights SparseWeights",
    "scoring.mixture": "Mixture",
    "scoring.neighbours": "Neighbours ThroughNeighbours",
    "scoring.query": "Audience",
    "scoring.ranker": "Ranker",
    "scoring.towers": "FeatureInput Tower TwoTowers UserTower",
}
MODULES = {
    name: f"recsmith.{module}" for module, names in _STORABLE.items() for name in names.split()
}
# By class, the fields that format 1 has under other names.
_RENAMED = {"Catalogue": {"items": "ids"}, "Interactions": {"likes": "events"}}


def is_storable(value: object) -> bool:
    return MODULES.get(type(value).__name__) == type(value).__module__


def constructed(name: str, fields: dict[str, Any]) -> Any:
    name = {"Rows": "CSR"}.get(name, name)
    renamed = _RENAMED.get(name, {})
    kind = getattr(import_module(MODULES[name]), name)
    return kind(**{renamed.get(field, field): value for field, value in fields.items()})
