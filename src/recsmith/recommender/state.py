"""What a recommender holds, and the look-ups that all its answers share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from recsmith.arrays import Indices, Mask
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, some
from recsmith.kernels.csr import CSR
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.ranker import Ranker
from recsmith.store import Lineage

if TYPE_CHECKING:
    from recsmith.models.base import FitContext, Fitted, Model

T = TypeVar("T")

REMEMBERED_FILTERS = 32


@dataclass(frozen=True, eq=False, repr=False)
class RecommenderState:
    """All fields but `lineage` are saved.

    `history` has the events of `data` for each of `users`, over `items`; either may go on past
    those of `data`, with ones that have only features. `state` is read only by an update.
    """

    name: str
    settings: dict[str, Any]
    repeats: bool
    users: Ids
    items: Ids
    data: Interactions
    history: History
    ranker: Ranker
    note: str = ""
    state: dict[str, Any] = field(default_factory=dict)
    can_update: bool = True  # False where `data` lacks something that the fit saw
    lineage: Lineage = field(default_factory=Lineage)

    @classmethod
    def assembled(cls, model: "Model", context: "FitContext", fitted: "Fitted") -> Self:
        data, scope = context.data, model.weighting.scope(context.data)
        made = cls(
            model.name,
            model.as_fitted(fitted).settings,
            context.repeats,
            scope.users,
            scope.items,
            data.without_paths(),
            data.histories(scope.users, scope.items),
            model.ranker(fitted.scorer, data),
            fitted.note,
            fitted.state,
        )
        vars(made)["model"] = model.as_fitted(fitted)  # a model of one's own has no name to look up
        return made

    @property
    def catalogue(self) -> Catalogue | None:
        return self.data.catalogue

    @cached_property
    def model(self) -> "Model":
        """The settings that fit this recommender again."""
        from recsmith.models.registry import model_class

        return model_class(self.name)(**self.settings, given=frozenset())

    def embedding(self) -> Embedding:
        if not isinstance(self.ranker.scorer, Embedding):
            raise SettingError(
                f"{self.name} has no vectors; fit ials, two-tower or an autoencoder."
            )
        return self.ranker.scorer

    def pruned_events(self, users: list[Any] | None) -> tuple[CSR, CSR] | None:
        """The events and dislikes of these users, or of all, that were too few to be fitted on."""
        if (pruned := self.data.pruned) is None:
            return None
        if users is None:
            rows = pruned.users.locate(self.users)[self.users.natural_order()]
        else:
            rows = pruned.users.find(users)
        shape = len(pruned.users), len(self.items)
        sides = pruned.events_among, pruned.dislikes_among
        events, dislikes = self._remembered(
            "pruned", lambda: [among(self.items).pairs(shape) for among in sides]
        )
        return events.take(rows), dislikes.take(rows)

    def known_items(self, items: Any) -> Indices:
        wanted = as_list(items)
        positions = self.items.find(wanted)
        if unknown := [wanted[at] for at in np.flatnonzero(positions < 0)]:
            raise DataError(
                f"The model does not know the item {some(unknown)}; use an ID that is in its data."
            )
        return positions

    def meeting(self, text: str) -> tuple[Mask, str | None]:
        """Marks the items that meet a condition. Also says if no item has a value that it names."""
        from recsmith.io.conditions import parse_conditions

        (condition,) = parse_conditions(text)
        name = self._attribute_named(condition.column)
        column, condition = self._attributes[name], replace(condition, tagged=self._has_tags(name))
        return self._remembered(
            ("where", text), lambda: (condition.holds(column), condition.unknown_value(column))
        )

    def groups(self, name: str) -> CSR:
        """Each item's values in a column of the items table: one, or several if they are tags."""
        from recsmith.features.columns import term_counts

        name = self._attribute_named(name)
        column, kind = self._attributes[name], "tags" if self._has_tags(name) else "category"
        return self._remembered(("cap", name), lambda: term_counts(column, kind)[1])

    @cached_property
    def titles(self) -> pa.Array | None:
        has_titles = TITLE in self._attributes.column_names
        return self._attributes[TITLE].combine_chunks() if has_titles else None

    @cached_property
    def pairs(self) -> tuple[CSR, CSR]:
        """Who has what, unweighted: by user and by item."""
        by_user = self.history.matrix()
        return by_user, by_user.transposed()

    @cached_property
    def _attributes(self) -> pa.Table:
        return pa.table({}) if self.catalogue is None else self.catalogue.attributes_of(self.items)

    def _has_tags(self, name: str) -> bool:
        return self.catalogue is not None and self.catalogue.kinds.get(name) == "tags"

    def _attribute_named(self, name: str) -> str:
        from recsmith.io import columns

        if self._attributes.num_columns == 0:
            raise SettingError("The model has no item attributes to go by; fit it with --items.")
        return columns.named(self._attributes.column_names, name)

    def _remembered(self, key: Hashable, make: Callable[[], T]) -> T:
        """A server is asked for the same few filters all day."""
        memory: dict[Hashable, T] = vars(self).setdefault("_memory", {})
        if (found := memory.get(key)) is None:
            if len(memory) >= REMEMBERED_FILTERS:
                memory.clear()
            found = memory[key] = make()
        return found
