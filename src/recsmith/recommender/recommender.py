"""The verbs of a fitted model.

Modules that need pandas are imported where they are used, so that a server starts without it.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, Unpack

import numpy as np

from recsmith import store
from recsmith.arrays import Array, Floats
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, StoreError, some
from recsmith.recommender.answers import DEFAULT_K, ListOptions, most_alike, ranked
from recsmith.recommender.explaining import explained
from recsmith.recommender.indexing import DEFAULT_RECALL, index_of, with_index
from recsmith.recommender.query import Query, is_frame
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.options import Run, RunOptions, require_count
from recsmith.scoring.encoders import Variational
from recsmith.scoring.scorer import Request
from recsmith.store.validation import validate

if TYPE_CHECKING:
    import pandas as pd

    from recsmith.data.item_lists import ItemList


class Vectors(NamedTuple):
    """A row of `values` for each of `ids`."""

    ids: Array
    values: Floats


class Recommender(RecommenderState):
    """A fitted model, as `fit` and `load` return it.

    It never changes: a method that adds to it returns a new one.

    Attributes:
        name: The model's name.
        settings: Its settings, as plain values.
        model: The same as a `Model`, which fits it again.
        data: The `Interactions` that it was fitted on.

    Example:
        >>> rs.fit("ease", "orders.csv").recommend(["u1"], k=5)
    """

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
        """The best items for `users`, for `histories`, or for everyone.

        Args:
            users: One ID or several. Someone unknown gets what is popular now, marked as a
                fallback.
            histories: For each visitor a list of items, oldest first, or a dict of weights or
                ratings by item. Or a frame of events, with the column item and any of user, time,
                weight, rating and basket. Beside `users`, each adds to the stored history of its
                user; a dict or a frame of them goes by ID.
            k: The length of each list: 10, or all `candidates`.
            allow: The only items that may be listed: one list, or a list by user.
            exclude: Items that may not be listed, in the same forms.
            where: One or more conditions on item attributes, such as "price<20".
            candidates: The items to put in order, in the same forms as `allow`.
            repeats: Whether items already had may be listed. By default, as the model was fitted.
            diversity: From 0 to 1, how much to favour items unlike those above them.
            cap: The most items for each value of a column, as {"brand": 2}.
            reasons: How many items of the history to name as the reason for each item.
            **run: The run options, such as `seed`, `threads` and `device`.

        Returns:
            A frame of user, item, rank, score, title if there are titles, and fallback. Items that
            the model does not know are skipped, and listed in `attrs["unknown_items"]`.

        Raises:
            SettingError: An argument is out of range or of the wrong form.
            DataError: A history cannot be read.
            TooLargeError: The lists would not fit in memory.

        Example:
            >>> rec.recommend(["u1"], k=5, where="stock>0")
            >>> rec.recommend(histories=[["a", "b"]])
        """
        from recsmith.recommender import frames

        if reasons:
            require_count("reasons", reasons)
        options = ListOptions(k, allow, exclude, where, candidates, repeats, diversity, cap)
        with running(Run.of(run)) if run else nullcontext(Executor.with_threads()) as executor:
            asked, lists = ranked(self, users, histories, options, executor)
            return frames.of_lists(self, asked, lists, reasons)

    def similar(
        self, items: Iterable[Any] | Any, k: int = DEFAULT_K, *, threads: int | None = None
    ) -> "pd.DataFrame":
        """The items most like each of some items.

        A model that does not relate items to each other answers by the cosine of their users.

        Args:
            items: One ID or several.
            k: The length of each list.
            threads: CPU threads; all by default.

        Returns:
            A frame of query, item, rank, score and perhaps title.

        Raises:
            DataError: The model does not know an item.

        Example:
            >>> rec.similar(["a"], k=5)
        """
        from recsmith.recommender import frames

        positions = self.known_items(items)
        with running(Run(threads=threads)) as executor:
            return frames.of_similar(self, positions, *most_alike(self, positions, k, executor))

    def explain(self, user: Any, item: Any, history: Iterable[Any] | None = None) -> "pd.DataFrame":
        """What each item of a history adds to the score of `item`.

        Args:
            user: An ID, or None beside a `history`.
            item: The ID of the item to explain.
            history: Items, or a frame of events, that add to the user's own.

        Returns:
            A frame of item and contribution, the largest first. `attrs` has the `score`, and
            `exact`: whether the contributions are the terms of a sum, and not what leaving each
            item out would cost.

        Raises:
            DataError: The model does not know the item.
            SettingError: There is neither a user nor a history.

        Example:
            >>> rec.explain("u1", "a")
        """
        from recsmith.recommender import frames

        if user is None and history is None:
            raise SettingError("An explanation is for a user, a history or both; give one.")
        users, histories = (None if each is None else [each] for each in (user, history))
        asked = Query(
            self, users, history if is_frame(history) else histories, Executor.with_threads()
        )
        if len(asked.request.users) != 1:
            raise SettingError("An explanation is for one user; give the events of one.")
        found = explained(self.ranker, asked.request, self.known_items([item]))
        return frames.of_explanation(self, asked, found)

    def update(self, events: Any, *, epochs: int | None = None, **options: Any) -> Self:
        """Fold in the new rows of a log. Rows that the model has already are skipped.

        Args:
            events: Anything that `read` takes. It is read as the first file was.
            epochs: How long a network trains on from its weights. By default, a fifth of its own.
            **options: Those of `read`, and the run options.

        Returns:
            The updated recommender, or this one if nothing is new.

        Raises:
            DataError: The rows cannot be read as the first ones were.
            SettingError: An option cannot be changed by an update, or the model kept no events.

        Example:
            >>> rec.update("today.csv").save("model")
        """
        from recsmith.recommender.updating import updated

        run = Run(**{f.name: options.pop(f.name) for f in fields(Run) if f.name in options})
        with running(run) as executor:
            return self._child(updated(self, events, options, epochs, run, executor))

    def add_items(self, table: Any, *, device: str = "auto", threads: int | None = None) -> Self:
        """Add or change rows of the items table, which count at once and with no training.

        Args:
            table: A file or frame like the items table of the fit.
            device: Where a pretrained model encodes texts or images.
            threads: CPU threads; all by default.

        Returns:
            The changed recommender. If the model cannot place new items, it warns.

        Raises:
            DataError: The table cannot be read, or has none of the model's features.

        Example:
            >>> rec.add_items("new_items.csv")
        """
        from recsmith.recommender.updating import with_items

        return self._child(with_items(self, table, Run(device=device, threads=threads)))

    def add_users(self, table: Any, *, device: str = "auto", threads: int | None = None) -> Self:
        """Add or change rows of the users table, which count at once and with no training.

        Args:
            table: A file or frame like the users table of the fit.
            device: Where a pretrained model encodes texts or images.
            threads: CPU threads; all by default.

        Returns:
            The changed recommender. If the model cannot place new users, it warns.

        Raises:
            DataError: The table cannot be read, or has none of the model's features.

        Example:
            >>> rec.add_users("new_users.csv")
        """
        from recsmith.recommender.updating import with_users

        return self._child(with_users(self, table, Run(device=device, threads=threads)))

    def indexed(self, recall: float | None = DEFAULT_RECALL, *, threads: int | None = None) -> Self:
        """Search approximately, which is quicker among millions of items.

        Args:
            recall: The share of the exact top 10 that the index must find. None removes the index.
            threads: CPU threads; all by default.

        Returns:
            The recommender with its index.

        Raises:
            SettingError: The model has no vectors, or `recall` is not between 0 and 1.
            MissingExtraError: faiss is not installed.

        Example:
            >>> rec.indexed(0.95).save("model")
        """
        with running(Run(threads=threads)) as executor:
            return self._child(with_index(self, recall, executor))

    @property
    def index_recall(self) -> float | None:
        """As measured when the index was built, or None if search is exact."""
        index = index_of(self)
        return None if index is None else index.recall

    def predict(self, users: Iterable[Any], items: Iterable[Any]) -> "pd.DataFrame":
        """Predict the ratings of pairs of a user and an item.

        Args:
            users: The user of each pair.
            items: The item of each pair.

        Returns:
            A frame of user, item, rating, and fallback where either is unknown.

        Raises:
            SettingError: The model predicts no ratings, or the lists differ in length.

        Example:
            >>> rec.predict(["u1", "u1"], ["a", "b"])
        """
        from recsmith.recommender import frames

        if not self.ranker.weighting.ratings:
            raise SettingError(f"{self.name} predicts no ratings; fit Autoencoder(ratings=True).")
        users, items = as_list(users), as_list(items)
        if len(users) != len(items):
            raise SettingError("predict takes pairs: one user for each item.")
        return frames.of_ratings(self, users, items)

    def item_vectors(self) -> Vectors:
        """The vectors of all items. A score is the product of a user's vector and an item's.

        Returns:
            `ids`, and a row of `values` for each, which holds the bias and the trend.

        Raises:
            SettingError: The model has no vectors.

        Example:
            >>> ids, values = rec.item_vectors()
        """
        order = self.items.natural_order()
        scorer = self.embedding()
        return Vectors(
            np.asarray(self.items.labels(order)),
            self._used_columns(scorer.folded_vectors(order, self.ranker.trend)),
        )

    def user_vectors(self, users: Any = None, histories: Any = None) -> Vectors:
        """The vectors of `users`, of `histories`, or of everyone.

        Args:
            users: As in `recommend`.
            histories: As in `recommend`.

        Returns:
            `ids`, and a row of `values` for each.

        Raises:
            SettingError: The model has no vectors.
            DataError: Someone who is asked for has no history that the model can use.

        Example:
            >>> ids, values = rec.user_vectors(["u1"])
        """
        encoder = self.embedding().encoder
        ids, request = self._placed(users, histories)
        own = encoder.encode(request)
        return Vectors(ids, self._used_columns(np.pad(own, ((0, 0), (0, 1)), constant_values=1)))

    def user_distributions(
        self, users: Any = None, histories: Any = None
    ) -> tuple[Vectors, Vectors]:
        """The normal distributions that a Mult-VAE encodes users as.

        Args:
            users: As in `recommend`.
            histories: As in `recommend`.

        Returns:
            The means and the standard deviations, each in the form of `user_vectors`.

        Raises:
            SettingError: The model is no Mult-VAE.
            DataError: Someone who is asked for has no history that the model can use.

        Example:
            >>> means, deviations = rec.user_distributions(["u1"])
        """
        encoder = self._variational()
        ids, request = self._placed(users, histories)
        means, deviations = encoder.distribution(request)
        return Vectors(ids, means), Vectors(ids, deviations)

    def drawn(self, seed: int, spread: float = 1.0) -> Self:
        """Decode a draw from each user's distribution, and not its mean.

        Args:
            seed: Each gives other lists.
            spread: Multiplies the standard deviations.

        Returns:
            A recommender that draws.

        Raises:
            SettingError: The model is no Mult-VAE.

        Example:
            >>> rec.drawn(seed=1).recommend(["u1"])
        """
        require_count("seed", seed, least=0)
        encoder = replace(self._variational(), seed=seed, spread=spread)
        scorer = replace(self.embedding(), encoder=encoder)
        return replace(self, ranker=replace(self.ranker, scorer=scorer))

    def item_item(self, items: Any = None) -> "pd.DataFrame":
        """A linear model's matrix S, for which scores are `history @ S`.

        Args:
            items: The input items whose rows are wanted. By default, all.

        Returns:
            A frame with a row for each input item and a column for every item.

        Raises:
            SettingError: The model is not linear.
            TooLargeError: The matrix would not fit in memory.

        Example:
            >>> rec.item_item(["a"])
        """
        from recsmith.recommender import frames

        return frames.of_item_item(self, items)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained folder. A model already there is replaced in one step.

        Args:
            path: A new folder, an empty one, or that of a saved model.

        Raises:
            StoreError: The folder holds something else or cannot be written, the model cannot be
                saved, or someone else has saved there since the model that this one was made from.

        Example:
            >>> rec.save("model")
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

    def _variational(self) -> Variational:
        if not isinstance(encoder := getattr(self.ranker.scorer, "encoder", None), Variational):
            raise SettingError(f"{self.name} has no distribution for a user; fit mult-vae.")
        return encoder

    def _used_columns(self, folded: Floats) -> Floats:
        """Without the last, where there is nothing for it to add."""
        scorer = self.embedding()
        is_used = scorer.bias is not None or (scorer.logits and self.ranker.trend is not None)
        return folded if is_used else np.ascontiguousarray(folded[:, :-1])

    def _placed(self, users: Any, histories: Any) -> tuple[Array, Request]:
        """Who is asked for, and their request. Those asked for by name must be known."""
        asked = Query(self, users, histories, Executor.with_threads())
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
    """Open a saved recommender. Its arrays are verified and memory-mapped.

    Args:
        path: The folder that `save` wrote, in this version or an earlier one.

    Returns:
        The `Recommender`.

    Raises:
        StoreError: There is no model there, or it is damaged or from a newer version.

    Example:
        >>> rec = rs.load("run/model")
    """
    content = store.load(Path(path).expanduser())
    try:
        model = Recommender(**content)
        validate(model)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StoreError(f"The model at {path} is damaged ({error}); fit it again.") from error
    return model
