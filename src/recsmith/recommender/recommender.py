"""The verbs of a fitted model.

Modules that need pandas are imported where they are used, so that a server starts without it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import numpy as np

from recsmith import store
from recsmith.arrays import Array, Floats
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, StoreError, some
from recsmith.recommender.answers import DEFAULT_K, ListOptions, most_alike, ranked
from recsmith.recommender.explaining import explained
from recsmith.recommender.indexing import DEFAULT_RECALL, index_of, with_index
from recsmith.recommender.parts import Parts
from recsmith.recommender.query import Query
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.options import Run, RunOptions, require_count
from recsmith.runtime.threads import thread_count
from recsmith.scoring import vectors
from recsmith.scoring.scorer import Request
from recsmith.scoring.vectors import Vectors
from recsmith.store.validation import validate

if TYPE_CHECKING:
    import pandas as pd

    from recsmith.data.item_lists import ItemList


class Recommender(Parts):
    """What `fit` and `load` return. It never changes: what adds to it returns a new one."""

    def __repr__(self) -> str:
        return f"<Recommender: {self.name}, {len(self.users):,} users x {len(self.items):,} items>"

    def recommend(
        self,
        users: Iterable[Any] | Any = None,
        histories: Sequence[Iterable[Any]] | Mapping[Any, Iterable[Any]] | None = None,
        k: int | None = None,
        *,
        allow: "ItemList | None" = None,
        exclude: "ItemList | None" = None,
        where: str | Sequence[str] | None = None,
        candidates: "ItemList | None" = None,
        repeats: bool | None = None,
        diversity: float = 0.0,
        cap: Mapping[str, int] | None = None,
        reasons: int = 0,
        **run: Unpack[RunOptions],
    ) -> "pd.DataFrame":
        """The best k items (10, or all `candidates`) for `users`, for `histories`, or for everyone.

        Given both, each history adds to that of its user; a dict of them goes by its keys. A
        history may be a dict of weights by item, or of ratings for a log that has those.

        `allow`, `exclude` and `candidates` are one list or a list by user, and `where` is a
        condition on item attributes. `diversity`, from 0 to 1, favours items unlike those above
        them, and `cap={"brand": 2}` limits each brand.

        The columns are user, item, rank, score, title if there are titles, fallback, and with
        `reasons` that many items of the history. Items that the model does not know are skipped and
        listed in `attrs["unknown_items"]`.
        """
        from recsmith.recommender import frames

        if reasons:
            require_count("reasons", reasons)
        options = ListOptions(k, allow, exclude, where, candidates, repeats, diversity, cap)
        with running(Run.of(run)) if run else nullcontext(Executor(thread_count())) as executor:
            asked, lists = ranked(self, users, histories, options, executor)
            return frames.of_lists(self, asked, lists, reasons)

    def similar(
        self, items: Iterable[Any] | Any, k: int = DEFAULT_K, *, threads: int | None = None
    ) -> "pd.DataFrame":
        """The k items most like each of `items`: query, item, rank, score and perhaps title.

        A model that does not relate items to each other answers by the cosine of their users.
        """
        from recsmith.recommender import frames

        positions = self.known_items(items)
        with running(Run(threads=threads)) as executor:
            return frames.of_similar(self, positions, *most_alike(self, positions, k, executor))

    def explain(self, user: Any, item: Any, history: Iterable[Any] | None = None) -> "pd.DataFrame":
        """What each item of the history adds to the score of `item`, the most first.

        `user` may be None beside a `history`. `attrs` has the `score`, and `exact`: whether the
        contributions are the terms of a sum, and not what leaving each item out would cost.
        """
        from recsmith.recommender import frames

        if user is None and history is None:
            raise SettingError("An explanation is for a user, a history or both; give one.")
        users, histories = (None if each is None else [each] for each in (user, history))
        asked = Query(self, users, histories, Executor(thread_count()))
        found = explained(self.ranker, asked.request, self.known_items([item]))
        return frames.of_explanation(self, asked, found)

    def update(self, events: Any, *, epochs: int | None = None, **options: Any) -> Self:
        """With the new rows of a log folded in. Rows that the model has already are skipped.

        They are read as the first ones were; `options` are those of `read` and of `fit`. A network
        trains on from its weights, for `epochs` or a fifth of its own.
        """
        from recsmith.recommender.updating import updated

        run = Run(**{f.name: options.pop(f.name) for f in fields(Run) if f.name in options})
        with running(run) as executor:
            return self._child(updated(self, events, options, epochs, run, executor))

    def add_items(self, table: Any, *, device: str = "auto", threads: int | None = None) -> Self:
        """With new or changed rows of the items table, which count at once and with no training.

        `device` is where a pretrained model encodes their texts or images.
        """
        from recsmith.recommender.newcomers import with_items

        return self._child(with_items(self, table, Run(device=device, threads=threads)))

    def add_users(self, table: Any, *, device: str = "auto", threads: int | None = None) -> Self:
        """The same for rows of the users table."""
        from recsmith.recommender.newcomers import with_users

        return self._child(with_users(self, table, Run(device=device, threads=threads)))

    def indexed(self, recall: float | None = DEFAULT_RECALL, *, threads: int | None = None) -> Self:
        """With an approximate index that finds this share of the exact top 10. None is exact."""
        with running(Run(threads=threads)) as executor:
            return self._child(with_index(self, recall, executor))

    @property
    def index_recall(self) -> float | None:
        """As measured when the index was built, or None if search is exact."""
        index = index_of(self)
        return None if index is None else index.recall

    def predict(self, users: Iterable[Any], items: Iterable[Any]) -> "pd.DataFrame":
        """The rating of each pair: user, item, rating, and fallback where either is unknown."""
        from recsmith.recommender import frames

        if not vectors.predicts_ratings(self.ranker.scorer):
            raise SettingError(f"{self.name} predicts no ratings; fit Autoencoder(ratings=True).")
        users, items = as_list(users), as_list(items)
        if len(users) != len(items):
            raise SettingError("predict takes pairs: one user for each item.")
        return frames.of_ratings(self, users, items)

    def item_vectors(self) -> Vectors:
        """A score is the product of a user's and an item's vector, which holds bias and trend."""
        order = self.items.natural_order()
        scorer = vectors.as_embedding(self.ranker.scorer, self.name)
        return Vectors(
            np.asarray(self.items.labels(order)),
            self._used_columns(scorer.folded_vectors(order, self.ranker.trend)),
        )

    def user_vectors(self, users: Any = None, histories: Any = None) -> Vectors:
        """For `users`, for `histories`, or for everyone, as in `recommend`."""
        encoder = vectors.as_embedding(self.ranker.scorer, self.name).encoder
        ids, request = self._placed(users, histories)
        own = encoder.encode(request)
        return Vectors(ids, self._used_columns(np.pad(own, ((0, 0), (0, 1)), constant_values=1)))

    def user_distributions(
        self, users: Any = None, histories: Any = None
    ) -> tuple[Vectors, Vectors]:
        """Mult-VAE's means and standard deviations."""
        encoder = vectors.as_variational(self.ranker.scorer, self.name)
        ids, request = self._placed(users, histories)
        means, deviations = encoder.distribution(request)
        return Vectors(ids, means), Vectors(ids, deviations)

    def drawn(self, seed: int, spread: float = 1.0) -> Self:
        """A Mult-VAE that decodes a draw from each user's distribution: other lists for each seed.

        `spread` multiplies the deviations.
        """
        require_count("seed", seed, least=0)
        encoder = replace(
            vectors.as_variational(self.ranker.scorer, self.name), seed=seed, spread=spread
        )
        scorer = replace(vectors.as_embedding(self.ranker.scorer, self.name), encoder=encoder)
        return replace(self, ranker=replace(self.ranker, scorer=scorer))

    def item_item(self, items: Any = None) -> "pd.DataFrame":
        """A linear model's matrix S, or its rows for some input items. Scores are `history @ S`."""
        from recsmith.recommender import frames

        return frames.of_item_item(self, items)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained folder. A model already there is replaced in one step.

        A changed model is refused if someone else has saved there since the one it was made from.
        """
        content = {each.name: getattr(self, each.name) for each in fields(self)}
        store.save(Path(path).expanduser(), content, content.pop("lineage"))

    def _child(self, changed: Self) -> Self:
        if changed is self:
            self.lineage.mark_changed()
            return self
        child = replace(changed, lineage=self.lineage.child())
        vars(child).update({name: each for name, each in vars(changed).items() if name == "model"})
        return child

    def _used_columns(self, folded: Floats) -> Floats:
        """Without the last, where there is nothing for it to add."""
        scorer = vectors.as_embedding(self.ranker.scorer, self.name)
        is_used = scorer.bias is not None or (scorer.logits and self.ranker.trend is not None)
        return folded if is_used else np.ascontiguousarray(folded[:, :-1])

    def _placed(self, users: Any, histories: Any) -> tuple[Array, Request]:
        """Who is asked for, and their request. Those asked for by name must be known."""
        asked = Query(self, users, histories, Executor(thread_count()))
        request = self.ranker.prepared(asked.request)
        ids = np.asarray(asked.labels(np.arange(len(asked.request.users))))
        placed = self.ranker.scorer.can_score(request)
        if asked.names is not None and not placed.all():
            raise DataError(
                f"No history is known for {some(ids[~placed].tolist())}, or none that {self.name} "
                "can use; give one with items that the model knows."
            )
        return ids[placed], request.take(np.flatnonzero(placed).astype(np.int32))


def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a saved recommender. Its arrays are verified and memory-mapped."""
    content = store.load(Path(path).expanduser())
    try:
        model = Recommender(**content)
        validate(model)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StoreError(f"The model at {path} is damaged ({error}); fit it again.") from error
    return model
