"""Checks that the arrays of a loaded model fit together, because the kernels check no bounds.

Index arrays are read through, and of dense weights only the shape is read. Classes are told by
their tags, so that a model imports only the modules that it uses.
"""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from recsmith.kernels.csr import CSR
from recsmith.scoring.scorer import Scorer
from recsmith.store.tags import tag_of

FLOATS = (np.float32, np.float64)


def validate(model: Any) -> None:
    """Raises ValueError, or TypeError or AttributeError where a part is of the wrong class."""
    validate_parts(model)
    n_users, n_items = len(model.users), len(model.items)
    _require(len(model.data.users) <= n_users and len(model.data.items) <= n_items, "the log's IDs")
    for history in filter(None, (model.history, model.history.dislikes)):
        _sparse(history.entries, (n_users, n_items), "the histories")
    _require(len(model.ranker.popularity) == n_items, "the popularities")
    _ranker(model.ranker, n_users, n_items)
    n_known = len(model.data.items)
    if model.basket_ranker is not None:
        _require(len(model.basket_ranker.popularity) == n_known, "the weights of baskets")
        _ranker(model.basket_ranker, n_users, n_known)
    if (new := model.new_items) is not None:
        n_items = len(model.all_items)
        _sparse(new.nearest, (n_items - n_known, n_known), "the new items")
    allowed, boost, caps = model.rule_arrays
    _dense(allowed, (n_items if len(allowed) else 0,), "the rules", (np.bool_,))
    _optional(boost, (n_items,), "the rules", (np.float32,))
    if caps is not None:
        (n_groups,) = _dense(caps.limits, (None,), "the rules", (np.int32,))
        _sparse(caps.groups, (n_items, n_groups), "the rules")


def validate_parts(value: Any) -> None:
    """Checks each part that can be judged without knowing where it stands."""
    _walk(value, set())


def _walk(value: Any, seen: set[Any]) -> None:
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
    match tag_of(part):
        case "csr" if (key := tuple(map(id, part))) not in seen:
            seen.add(key)
            _rows(part)
        case "ids":
            _dense(part.hashes, (len(part.values),), "the hashes of IDs", (np.uint64,))
            if part.sorter is not None:
                _indices(part.sorter, len(part), len(part), "the order of IDs", np.int64)
        case "catalogue" if part.attributes.num_columns:
            _require(part.attributes.num_rows == len(part.ids), "the attributes")
        case "history":
            _indices(part.positions, len(part.items), len(part.log), "the events of histories")
            _events(part.log, part.entries.n_rows, part.entries.width)
        case "interactions":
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
    for column in (events.time, events.weight, events.rating, events.step):
        _optional(column, (len(events),), "the columns of events")
    _optional(events.basket, (len(events),), "the columns of events", (np.int32,))


def _ranker(ranker: Any, n_users: int, max_items: int) -> None:
    (n_items,) = _dense(ranker.popularity, (None,), "the popularities")
    _require(n_items <= max_items, "the popularities")
    for factors in ranker.trend or ():
        _dense(factors, (n_items,), "the trend factors")
    _scorer(ranker.scorer, n_users, n_items)
    for member in ranker.scorer.members:  # it may know fewer items
        _ranker(member, n_users, n_items)


def _scorer(scorer: Any, n_users: int, n_items: int) -> None:
    _require(isinstance(scorer, Scorer), "the scorer's fields")
    name = f"the arrays of {type(scorer).__name__}"
    match tag_of(scorer):
        case "same-for-all":
            _dense(scorer.values, (n_items,), name)
        case "own-items":
            _dense(scorer.popularity, (n_items,), name)
            _optional(scorer.sales, (n_items,), name)
        case "dense-weights":
            _dense(scorer.weights, (n_items, n_items), name)
            _optional(scorer.bias, (n_items,), name)
        case "sparse-weights":
            _sparse(scorer.weights, (n_items, n_items), name)
        case "sparse-with-bias":
            _sparse(scorer.weights, (n_items, n_items), name)
            _dense(scorer.bias, (n_items,), name, (np.float32,))
        case "filtered-graph":
            _sparse(scorer.hop, (n_items, n_items), name)
            _, rank = _dense(scorer.vectors, (n_items, None), name, (np.float32,))
            _dense(scorer.values, (rank,), name)
            _dense(scorer.degrees, (n_items,), name)
        case "mixture":
            _require(
                len(scorer.weights) == len(scorer.members) > 0 and scorer.n_candidates > 0, name
            )
        case "boosted":
            _require(len(scorer.names) == len(scorer.members) > 0 and scorer.n_candidates > 0, name)
            _pair_features(scorer.features, n_items)
            _trees(scorer.trees, len(scorer.gains))
        case "factored-weights":
            _sparse(scorer.outputs, _dense(scorer.inputs, (n_items, None), name), name)
            _dense(scorer.scale, (n_items,), name)
            _dense(scorer.own, (n_items,), name)
        case "content-neighbours":
            n_sparse, n_dense = _feature_widths(scorer.features)
            _sparse(scorer.weights, (n_items, n_items), name)
            _sparse(scorer.encoded.sparse, (n_items, n_sparse), name)
            _dense(scorer.encoded.dense, (n_items, n_dense), name)
            _require(scorer.k > 0, name)
        case "through-neighbours":
            _sparse(scorer.weights, (n_users, n_items), name)
            _sparse(scorer.neighbours.columns, (n_items, n_users), name)
            _dense(scorer.neighbours.sizes, (n_users,), name)
            _optional(scorer.neighbours.rarity, (n_items,), name)
            _require(scorer.neighbours.k > 0, name)
        case "embedding" | "two-towers":
            width = _encoder(scorer.encoder, n_users, n_items)
            _dense(scorer.item_vectors, (n_items, width), name)
            _optional(scorer.bias, (n_items,), name)
            if hasattr(scorer, "item_tower"):
                _require(_tower(scorer.item_tower, None) in (width, None), name)
            if scorer.index is not None:
                _dense(scorer.index.code, (None,), "the bytes of the index", (np.uint8,))
                _require(0 < scorer.index.items <= n_items, "the items of the index")


def _pair_features(features: Any, n_items: int) -> None:
    name = "the features of pairs"
    for values in features.by_item.values():
        _dense(values, (n_items,), name)
    for column in (*features.item_columns, *features.user_columns):  # later rows are stacked on
        _require(column.rows.width == _column_width(column.encoder, name), name)
    for column in features.item_columns:
        _require(column.rows.n_rows == n_items, name)
    for column in features.user_columns:
        _require(column.sales is None or column.sales.n_rows == column.rows.width, name)


def _trees(trees: Any, n_features: int) -> None:
    name = "the trees"
    n_trees, n_nodes = _dense(trees.features, (None, None), name, (np.int32,))
    _require(n_nodes > 0 and n_nodes & (n_nodes + 1) == 0, name)  # complete trees
    _indices(trees.features.ravel(), n_trees * n_nodes, n_features, name)
    _dense(trees.thresholds, (n_trees, n_nodes), name)
    _dense(trees.leaves, (n_trees, n_nodes + 1), name)


def _encoder(encoder: Any, n_users: int, n_items: int) -> int | None:
    """Returns the length of its vectors, as do `_tower` and `_layers`. None is any length."""
    name = f"the arrays of {type(encoder).__name__}"
    match tag_of(encoder):
        case "layers":
            _optional(encoder.user_vectors, (n_users, _layers(encoder.layers[:1], n_items)), name)
            return _layers(encoder.layers, n_items)
        case "variational":
            hidden = _encoder(encoder.trunk, n_users, n_items)
            width = _layers([encoder.mean], hidden)
            _require(_layers([encoder.log_variance], hidden) == width, name)
            return _layers(encoder.later, width)
        case "least-squares":
            _, width = _dense(encoder.item_vectors, (n_items, None), name)
            _dense(encoder.spectrum, (width,), name)
            _dense(encoder.known, (n_users, width), name)
            _dense(encoder.totals, (n_users,), name)
            return width
        case "user-tower":
            width = None if encoder.sequence is None else encoder.sequence.design.width
            if encoder.own is not None:
                # An ensemble's member may also know users who are only listed.
                n_known, width = _dense(encoder.own, (None, width), name)
                _require(n_known >= n_users, name)
                _optional(encoder.knows, (n_known,), name, (np.bool_,))
            if encoder.table is not None:  # items that were added later may have no row
                n_rows, width = _dense(encoder.table, (None, width), name)
                _require(0 < n_rows <= n_items, name)
            _require(encoder.own is not None or encoder.knows is None, name)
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
        if tag_of(column) in ("terms", "numbers"):
            n_sparse += _column_width(column, name)
        else:
            n_dense += _dense(column.mean, (None,), name)[0]
    return n_sparse, n_dense


def _column_width(column: Any, name: str) -> int:
    """Of the encoder of terms or of numbers."""
    if tag_of(column) == "terms":
        return _dense(column.rarity, (len(column.vocabulary),), name)[0]
    return _dense(column.knots, (None,), name)[0]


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
