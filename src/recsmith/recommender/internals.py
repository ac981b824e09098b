"""The verbs that look inside a fitted model: its vectors, weights and predicted ratings."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from recsmith.arrays import Array, Floats
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, some
from recsmith.recommender.query import Query
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import require_count
from recsmith.scoring.encoders import Variational
from recsmith.scoring.scorer import Request

if TYPE_CHECKING:
    import pandas as pd


class Vectors(NamedTuple):
    """A row of `values` for each of `ids`."""

    ids: Array
    values: Floats


class Internals(RecommenderState):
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
        return self.changed(ranker=replace(self.ranker, scorer=scorer))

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
