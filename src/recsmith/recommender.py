"""A fitted model with all that it needs to answer in the user's own IDs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from recsmith import store
from recsmith.arrays import Array, Floats, Indices, Mask
from recsmith.data import columns
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.conditions import parse_conditions
from recsmith.data.frames import frame_of, text_column
from recsmith.data.ids import Ids, id_text
from recsmith.data.item_lists import ItemList, as_list, by_user
from recsmith.errors import DataError, SettingError, StoreError
from recsmith.evaluation.ratings import predicts_ratings
from recsmith.kernels.rows import Rows
from recsmith.models.base import Model
from recsmith.models.registry import model_class
from recsmith.runtime.options import log, require_count
from recsmith.runtime.threads import limit_threads
from recsmith.scoring import vectors
from recsmith.scoring.linear import SparseWeights
from recsmith.scoring.neighbours import Neighbours
from recsmith.scoring.query import Audience, Query
from recsmith.scoring.ranker import Ranker, top
from recsmith.scoring.scorer import Request
from recsmith.scoring.vectors import Vectors

DEFAULT_K = 10


@dataclass(frozen=True, eq=False, repr=False)
class Recommender:
    """What `fit` and `load` return. `repeats` says whether it recommends items already had."""

    name: str
    settings: dict[str, Any]
    repeats: bool
    audience: Audience
    items: Ids
    ranker: Ranker
    catalogue: Catalogue | None = None
    note: str = ""

    def __repr__(self) -> str:
        return f"<Recommender: {self.name}, {len(self.users):,} users x {len(self.items):,} items>"

    @property
    def users(self) -> Ids:
        return self.audience.users

    @cached_property
    def model(self) -> Model:
        """The settings that fit this recommender again."""
        return model_class(self.name)(**self.settings)

    def recommend(
        self,
        users: Iterable[Any] | Any = None,
        histories: Sequence[Iterable[Any]] | Mapping[Any, Iterable[Any]] | None = None,
        k: int | None = None,
        *,
        allow: ItemList | None = None,
        exclude: ItemList | None = None,
        where: str | Sequence[str] | None = None,
        candidates: ItemList | None = None,
        repeats: bool | None = None,
        threads: int | None = None,
    ) -> pd.DataFrame:
        """The best k items (10, or all `candidates`) for `users`, for `histories`, or for everyone.

        Given both, each history adds to that of its user. `allow`, `exclude` and `candidates` are
        one list or a list by user, and `where` is a condition on item attributes. The columns are
        user, item, rank, score, title if there are titles, and fallback. Items that the model does
        not know are skipped and listed in `attrs["unknown_items"]`.
        """
        if k is not None:
            require_count("k", k)
        listed = None if candidates is None else by_user(candidates)
        if isinstance(listed, dict) and users is None and histories is None:
            users = list(listed)
        asked = Query(self.audience, self.items, users, histories)
        if not (self.repeats if repeats is None else repeats):
            asked.block(asked.request.histories)
        if exclude is not None:
            asked.exclude(by_user(exclude))
        if allow is not None:
            asked.allow(by_user(allow))
        if listed is not None:
            asked.allow(listed, report_unknown=True)
        if where:
            asked.allow_only(self._meeting(where))
        with limit_threads(threads):
            most = k or (DEFAULT_K if listed is None else len(self.items))
            lists = self.ranker.rank(asked.request, most)
        rows, table = self._table(lists.items, lists.scores)
        frame = frame_of({"user": asked.labels(rows), **table, "fallback": lists.fallback[rows]})
        if asked.unknown:
            frame.attrs["unknown_items"] = asked.unknown
            log.warning("Skipped items that the model does not know: %s.", _some(asked.unknown))
        return frame

    def similar(
        self, items: Iterable[Any] | Any, k: int = DEFAULT_K, *, threads: int | None = None
    ) -> pd.DataFrame:
        """The k items most like each of `items`: query, item, rank, score and perhaps title.

        A model that does not relate items to each other answers by the cosine of their users.
        """
        require_count("k", k)
        positions = self._known_items(items)
        own = Rows.units(positions, len(self.items))
        request = Request((own,), np.full(len(positions), -1, np.int32), own)
        scorer = self.ranker.scorer.for_similar_items()
        with limit_threads(threads):
            if not scorer.relates_items:
                by_item, index = self._co_occurrence
                scorer = SparseWeights(
                    replace(index, k=k).nearest(by_item.take(positions), positions)
                )
                request = request._replace(
                    views=(Rows.units(np.arange(len(positions)), len(self.items)),)
                )
            found, scores = top(scorer, request, k)
        if isinstance(scorer, SparseWeights):  # a zero there is the absence of any relation
            found[scores <= 0] = -1
        rows, table = self._table(found, scores)
        return frame_of({"query": self.items.labels(positions[rows]), **table})

    def predict(self, users: Iterable[Any], items: Iterable[Any]) -> pd.DataFrame:
        """The rating of each pair: user, item, rating, and fallback where either is unknown."""
        if not predicts_ratings(self.ranker.scorer):
            raise SettingError(f"{self.name} predicts no ratings; fit Autoencoder(ratings=True).")
        users, items = as_list(users), as_list(items)
        if len(users) != len(items):
            raise SettingError("predict takes pairs: one user for each item.")
        rows, distinct = pd.factorize(np.array([id_text(user) for user in users], object))
        request, columns = (
            Query(self.audience, self.items, distinct, None).request,
            self.items.find(items),
        )
        rating = vectors.as_embedding(self.ranker.scorer, self.name).ratings(
            request, rows.astype(np.int32), columns
        )
        unknown = (request.users[rows] < 0) | (columns < 0)
        return pd.DataFrame({"user": users, "item": items, "rating": rating, "fallback": unknown})

    def item_vectors(self) -> Vectors:
        """A score is the product of a user's and an item's vector, plus any bias of the item."""
        order = self.items.natural_order()
        return Vectors(
            np.asarray(self.items.labels(order)),
            vectors.as_embedding(self.ranker.scorer, self.name).item_vectors[order],
        )

    def user_vectors(self, users: Any = None, histories: Any = None) -> Vectors:
        """For `users`, for `histories`, or for everyone, as in `recommend`."""
        encoder = vectors.as_embedding(self.ranker.scorer, self.name).encoder
        ids, request = self._placed(users, histories)
        return Vectors(ids, encoder.encode(request.histories, request.users))

    def user_distributions(
        self, users: Any = None, histories: Any = None
    ) -> tuple[Vectors, Vectors]:
        """Mult-VAE's means and standard deviations."""
        encoder = vectors.as_variational(self.ranker.scorer, self.name)
        ids, request = self._placed(users, histories)
        means, deviations = encoder.distribution(request.histories, request.users)
        return Vectors(ids, means), Vectors(ids, deviations)

    def drawn(self, seed: int, spread: float = 1.0) -> "Recommender":
        """A Mult-VAE that decodes a draw from each user's distribution: other lists for each seed.

        `spread` multiplies the deviations.
        """
        require_count("seed", seed, least=0)
        encoder = replace(
            vectors.as_variational(self.ranker.scorer, self.name), seed=seed, spread=spread
        )
        scorer = replace(vectors.as_embedding(self.ranker.scorer, self.name), encoder=encoder)
        return replace(self, ranker=replace(self.ranker, scorer=scorer))

    def item_item(self, items: Any = None) -> pd.DataFrame:
        """A linear model's matrix S, or its rows for some input items. Scores are `history @ S`."""
        order = self.items.natural_order()
        rows = order if items is None else self._known_items(items)
        matrix = vectors.item_item(self.ranker.scorer, self.name, rows, len(order))[:, order]
        return pd.DataFrame(matrix, self.items.labels(rows), self.items.labels(order), copy=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained folder. A model already there is replaced in one step."""
        store.save(
            Path(path).expanduser(), {each.name: getattr(self, each.name) for each in fields(self)}
        )

    def _known_items(self, items: Any) -> Indices:
        wanted = as_list(items)
        positions = self.items.find(wanted)
        if unknown := [wanted[at] for at in np.flatnonzero(positions < 0)]:
            raise DataError(
                f"The model does not know the item {_some(unknown)}; use an ID that has likes "
                "in its data."
            )
        return positions

    def _placed(self, users: Any, histories: Any) -> tuple[Array, Request]:
        """Who is asked for, and their request. Those asked for by name must have a history."""
        asked = Query(self.audience, self.items, users, histories)
        ids, placed = (
            np.asarray(asked.labels(np.arange(len(asked.request.users)))),
            asked.request.histories.lengths > 0,
        )
        if asked.names is not None and not placed.all():
            raise DataError(
                f"No history is known for {_some(ids[~placed].tolist())}; give one with items that "
                "the model knows."
            )
        return ids[placed], asked.request.take(np.flatnonzero(placed).astype(np.int32))

    def _table(self, items: Indices, scores: Floats) -> tuple[Array, dict[str, Any]]:
        """Lists as columns, and the list that each of their rows belongs to."""
        listed = items >= 0
        rows, places = listed.nonzero()
        chosen = items[listed]
        table = {
            "item": self.items.labels(chosen),
            "rank": places + 1,
            "score": scores[listed],
        }
        if self._titles is not None:
            table[TITLE] = text_column(self._titles, chosen)
        return rows, table

    def _meeting(self, where: str | Sequence[str]) -> Mask:
        if self._attributes.num_columns == 0:
            raise SettingError(
                "The model has no item attributes to filter by; fit it with --items."
            )
        keep = np.ones(len(self.items), bool)
        for condition in parse_conditions(where):
            name = columns.named(self._attributes.column_names, condition.column)
            keep &= condition.holds(self._attributes[name])
        return keep

    @cached_property
    def _attributes(self) -> pa.Table:
        return pa.table({}) if self.catalogue is None else self.catalogue.attributes_of(self.items)

    @cached_property
    def _titles(self) -> pa.Array | None:
        has_titles = TITLE in self._attributes.column_names
        return self._attributes[TITLE].combine_chunks() if has_titles else None

    @cached_property
    def _co_occurrence(self) -> tuple[Rows, Neighbours]:
        histories = self.audience.views[0]
        pairs = histories.with_values(np.ones(len(histories.values)))
        by_item = pairs.transposed()
        return by_item, Neighbours.among(by_item, pairs, DEFAULT_K)


def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a saved recommender. Its arrays are verified by checksum and memory-mapped."""
    content = store.load(Path(path).expanduser())
    try:
        return Recommender(**content)
    except TypeError as error:
        raise StoreError(f"The model at {path} is damaged ({error}); fit it again.") from error


def _some(ids: list[Any]) -> str:
    more = f" and {len(ids) - 5:,} more" if len(ids) > 5 else ""
    return ", ".join(map(repr, ids[:5])) + more
