"""Checks that the arrays of a loaded model fit together, because the kernels check no bounds.

Index arrays are read through, and of dense weights only the shape is read. Classes are told by
their stored names, so that a model imports only the modules that it uses.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.kernels.csr import CSR
from recsmith.scoring.scorer import Scorer

FLOATS = (np.float32, np.float64)


def validate(model: Any) -> None:
    """Raises ValueError, or TypeError or AttributeError where a part is of the wrong class."""
    _walk(model, set())
    audience, n_users, n_items = model.audience, len(model.users), len(model.items)
    _require(len(audience.views) == len(audience.weightings) > 0, "the weightings")
    _sparse(audience.views[0], (n_users, n_items), "the histories")
    _sparse(audience.dislikes, (n_users, n_items), "the dislikes")
    if (data := model.data) is not None:
        _require(len(data.users) <= n_users and len(data.items) <= n_items, "the log's IDs")
    _ranker(model.ranker, audience.views)


def _walk(value: Any, seen: set[Any]) -> None:
    """Checks each part that can be judged without knowing where it stands."""
    if is_dataclass(value):
        value_of = {each.name: getattr(value, each.name) for each in fields(value)}
        _walk(value_of, seen)
    elif isinstance(value, dict | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            _walk(each, seen)
    elif isinstance(value, pa.Array | pa.Table) and id(value) not in seen:
        seen.add(id(value))
        value.validate(full=True)
    part: Any = value
    match type(part).__name__:
        case "CSR" if (key := tuple(map(id, part))) not in seen:
            seen.add(key)
            _rows(part)
        case "Ids":
            _dense(part.hashes, (len(part.values),), "the hashes of IDs", (np.uint64,))
            if part.sorter is not None:
                _indices(part.sorter, len(part), len(part), "the order of IDs", np.int64)
        case "Catalogue" if part.attributes.num_columns:
            _require(part.attributes.num_rows == len(part.ids), "the attributes")
        case "Interactions":
            _events(part.events, len(part.users), len(part.items))
            _events(part.dislikes, len(part.users), len(part.disliked_items))


def _rows(rows: CSR) -> None:
    name, indptr = "the indices of a sparse matrix", rows.indptr
    (n_entries,) = _dense(rows.values, (None,), "the values of a sparse matrix", (np.float32,))
    _require(isinstance(rows.width, int) and 0 <= rows.width < 2**31, name)
    _indices(rows.indices, n_entries, rows.width, name)
    _dense(indptr, (None,), name, (np.int64,))
    _require(len(indptr) and indptr[0] == 0 and indptr[-1] == n_entries, name)
    _require((indptr[1:] >= indptr[:-1]).all(), name)


def _events(events: Any, n_users: int, n_items: int) -> None:
    _indices(events.user, len(events), n_users, "the users of events")
    _indices(events.item, len(events), n_items, "the items of events")
    for column in (events.time, events.weight, events.rating):
        _optional(column, (len(events),), "the columns of events")


def _ranker(ranker: Any, views: tuple[CSR, ...]) -> None:
    scorer, (n_users, n_items) = ranker.scorer, views[0].shape
    _dense(ranker.popularity, (n_items,), "the popularities")
    for factors in (ranker.trend, ranker.negative_trend):
        _optional(factors, (n_items,), "the trend factors")
    if type(scorer).__name__ != "Mixture":
        _require(len(views) == 1, "the histories")
        return _scorer(scorer, n_users, n_items)
    _require(len(scorer.members) == len(scorer.weights) == len(views) - 1 > 0, "the members")
    for member, view in zip(scorer.members, views[1:], strict=True):
        # A member may know fewer items than the blend, and more users who are only listed.
        _require(view.n_rows >= n_users and view.width <= n_items, "the members' histories")
        _ranker(member, (view,))
    return None


def _scorer(scorer: Any, n_users: int, n_items: int) -> None:
    _require(isinstance(scorer, Scorer), "the scorer's fields")
    name = f"the arrays of {type(scorer).__name__}"
    match type(scorer).__name__:
        case "SameForAll":
            _dense(scorer.values, (n_items,), name)
        case "OwnItems":
            _dense(scorer.popularity, (n_items,), name)
        case "DenseWeights":
            _dense(scorer.weights, (n_items, n_items), name)
            _optional(scorer.bias, (n_items,), name)
        case "SparseWeights":
            _sparse(scorer.weights, (n_items, n_items), name)
        case "FactoredWeights":
            _sparse(scorer.outputs, _dense(scorer.inputs, (n_items, None), name), name)
            _dense(scorer.scale, (n_items,), name)
            _dense(scorer.own, (n_items,), name)
        case "ContentNeighbours":
            n_sparse, n_dense = _feature_widths(scorer.features)
            _sparse(scorer.weights, (n_items, n_items), name)
            _sparse(scorer.encoded.sparse, (n_items, n_sparse), name)
            _dense(scorer.encoded.dense, (n_items, n_dense), name)
            _require(scorer.k > 0, name)
        case "ThroughNeighbours":
            _sparse(scorer.weights, (n_users, n_items), name)
            _sparse(scorer.neighbours.columns, (n_items, n_users), name)
            _dense(scorer.neighbours.sizes, (n_users,), name)
            _optional(scorer.neighbours.rarity, (n_items,), name)
            _require(scorer.neighbours.k > 0, name)
        case "Embedding" | "TwoTowers":
            width = _encoder(scorer.encoder, n_users, n_items)
            _dense(scorer.item_vectors, (n_items, width), name)
            _optional(scorer.bias, (n_items,), name)
            if hasattr(scorer, "item_tower"):
                _require(_tower(scorer.item_tower, None) in (width, None), name)
            if scorer.index is not None:
                _dense(scorer.index.code, (None,), "the bytes of the index", (np.uint8,))
                _require(0 < scorer.index.items <= n_items, "the items of the index")


def _encoder(encoder: Any, n_users: int, n_items: int) -> int | None:
    """Returns the length of its vectors, as do `_tower` and `_layers`. None is any length."""
    name = f"the arrays of {type(encoder).__name__}"
    match type(encoder).__name__:
        case "Layers":
            _optional(encoder.user_vectors, (n_users, _layers(encoder.layers[:1], n_items)), name)
            return _layers(encoder.layers, n_items)
        case "Variational":
            hidden = _encoder(encoder.trunk, n_users, n_items)
            width = _layers([encoder.mean], hidden)
            _require(_layers([encoder.log_variance], hidden) == width, name)
            return _layers(encoder.later, width)
        case "LeastSquares":
            _, width = _dense(encoder.item_vectors, (n_items, None), name)
            _dense(encoder.spectrum, (width,), name)
            _dense(encoder.known, (n_users, width), name)
            _dense(encoder.totals, (n_users,), name)
            return width
        case "UserTower":
            width = None if encoder.sequence is None else encoder.sequence.design.width
            if encoder.own is not None:
                _, width = _dense(encoder.own, (n_users, width), name)
            if encoder.table is not None:  # items that were added later may have no row
                n_rows, width = _dense(encoder.table, (None, width), name)
                _require(0 < n_rows <= n_items, name)
            _optional(encoder.knows, (n_users,), name, (np.bool_,))
            return _tower(encoder.tower, width)
    raise ValueError(f"{type(encoder).__name__} is no encoder")


def _tower(tower: Any, width: int | None) -> int | None:
    if (given := tower.by_features) is not None:
        n_sparse, n_dense = _feature_widths(given.features)
        _, width = _dense(given.sparse, (n_sparse, width), "the weights of features")
        _dense(given.dense, (n_dense, width), "the weights of features")
        _optional(tower.learnt, (None, width), "the weights of IDs")
    return _layers(tower.layers, width)


def _layers(layers: Any, width: int | None) -> int | None:
    for layer in layers:
        _, width = _dense(layer.weights, (width, None), "the weights of a layer")
        _optional(layer.bias, (width,), "the biases of a layer")
    return width


def _feature_widths(features: Any) -> tuple[int, int]:
    """How many sparse and how many dense numbers a row is encoded as."""
    name, n_sparse, n_dense = "the features", 0, 0
    for column in features.columns:
        match type(column).__name__:
            case "Terms":
                n_sparse += _dense(column.rarity, (len(column.vocabulary),), name)[0]
            case "Numbers":
                n_sparse += _dense(column.knots, (None,), name)[0]
            case _:
                n_dense += _dense(column.mean, (None,), name)[0]
    return n_sparse, n_dense


def _dense(
    array: Any, shape: tuple[int | None, ...], name: str, dtypes: tuple[type, ...] = FLOATS
) -> tuple[int, ...]:
    """Returns the shape, in which None stood for any length."""
    _require(isinstance(array, np.ndarray) and array.dtype in dtypes, name)
    _require(array.ndim == len(shape), name)
    _require(all(n in (None, found) for n, found in zip(shape, array.shape, strict=True)), name)
    return tuple(array.shape)


def _optional(
    array: Any, shape: tuple[int | None, ...], name: str, dtypes: tuple[type, ...] = FLOATS
) -> None:
    if array is not None:
        _dense(array, shape, name, dtypes)


def _sparse(rows: Any, shape: tuple[int, ...], name: str) -> None:
    _require(isinstance(rows, CSR) and rows.shape == shape, name)


def _indices(array: Any, length: int, bound: int, name: str, dtype: type = np.int32) -> None:
    _dense(array, (length,), name, (dtype,))
    # Read as unsigned, a negative index is too large, so one pass finds both faults.
    _require(length == 0 or int(array.view(f"u{array.itemsize}").max()) < bound, name)


def _require(holds: object, name: str) -> None:
    if not holds:
        raise ValueError(f"{name} do not fit the rest of the model")
