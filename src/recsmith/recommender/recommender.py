"""A fitted model: changing, saving and loading it. Its base classes have the other verbs.

Modules that need pandas are imported where they are used, so that a server starts without it.
"""

import os
from dataclasses import fields
from typing import Any, Self, Unpack

from recsmith import store
from recsmith.errors import StoreError
from recsmith.recommender.attributes import check_rules
from recsmith.recommender.indexing import DEFAULT_RECALL, index_of, with_index
from recsmith.recommender.internals import Internals
from recsmith.recommender.lists import ListMethods
from recsmith.runtime.executor import running
from recsmith.runtime.files import as_path
from recsmith.runtime.options import Run
from recsmith.scoring.rules import RuleOptions, Rules
from recsmith.store.validation import validate


class Recommender(ListMethods, Internals):
    """A fitted model, as `fit` and `load` return it.

    It never changes: a method that adds to it returns a new one.

    Attributes:
        name: The model's name.
        settings: Its settings, as plain values.
        model: The same as a `Model`, which fits it again.
        data: The `Interactions` that it was fitted on.
        rules: The `Rules` that every list keeps to.

    Example:
        >>> rs.fit("ease", "orders.csv").recommend(["u1"], k=5)
    """

    def __repr__(self) -> str:
        return f"<Recommender: {self.name}, {len(self.users):,} users x {len(self.items):,} items>"

    def with_rules(self, rules: Rules | None = None, /, **changes: Unpack[RuleOptions]) -> Self:
        """Set rules that every list keeps to, and that are saved with the model.

        A call's own filters narrow these further.

        Args:
            rules: In place of all the present ones. `Rules()` removes them.
            **changes: Single rules, as in `Rules`. Each replaces its own, and None removes it.

        Returns:
            The recommender with those rules.

        Raises:
            SettingError: A rule is unknown, out of range or of the wrong form.
            DataError: A rule names a column or a value that no item has.

        Example:
            >>> rec.with_rules(where="stock>0", cap={"brand": 2}).save("model")
        """
        given = Rules.of({**Rules.of(rules).to_dict(), **changes})
        check_rules(given, self.data)
        kept = self.rules.to_dict() if rules is None else {}
        return self._child(self.under(Rules.of({**kept, **changes, **given.to_dict()})))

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

        Rows that change only numbers, such as the stock or a price, leave the scores as they are.

        Args:
            table: A file or frame like the items table of the fit.
            device: Where a pretrained model encodes texts or images.
            threads: CPU threads; all by default.

        Returns:
            The changed recommender. It warns of new items that nothing is like.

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

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a self-contained folder. A model already there is replaced in one step.

        Args:
            path: A new folder, an empty one, or that of a saved model. It may be in `s3://`.

        Raises:
            StoreError: The folder holds something else or cannot be written, the model cannot be
                saved, or someone else has saved there since the model that this one was made from.

        Example:
            >>> rec.save("model")
        """
        content = {each.name: getattr(self, each.name) for each in fields(self)}
        store.save(as_path(path), content, content.pop("lineage"))

    def _child(self, changed: Self) -> Self:
        if changed is self:
            self.lineage.mark_changed()
            return self
        return changed.changed(lineage=self.lineage.child())


def load(path: str | os.PathLike[str]) -> Recommender:
    """Open a saved recommender. Its arrays are verified and memory-mapped.

    Args:
        path: The folder or `s3://` URL that `save` wrote, in this version or an earlier one.

    Returns:
        The `Recommender`.

    Raises:
        StoreError: There is no model there, or it is damaged or from a newer version.

    Example:
        >>> rec = rs.load("run/model")
    """
    content = store.load(as_path(path))
    try:
        model = Recommender(**content)
        validate(model)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise StoreError(
            f"The model at {as_path(path)} is damaged ({error}); fit it again."
        ) from error
    return model
