"""What a recommender holds, and the look-ups that all its answers share."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pyarrow as pa

from recsmith.arrays import Indices, Mask
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.ids import Ids
from recsmith.data.interactions import Events, Interactions
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, some
from recsmith.io import columns
from recsmith.kernels.csr import CSR
from recsmith.scoring.query import Audience, Query
from recsmith.scoring.ranker import Ranker
from recsmith.store import Lineage

if TYPE_CHECKING:
    from recsmith.models.base import FitContext, Fitted, Model

T = TypeVar("T")

REMEMBERED_FILTERS = 32


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """All fields but `lineage` are saved. `state` is read only by an update."""

    name: str
    settings: dict[str, Any]
    repeats: bool
    audience: Audience
    items: Ids
    ranker: Ranker
    catalogue: Catalogue | None = None
    note: str = ""
    data: Interactions | None = None
    state: dict[str, Any] = field(default_factory=dict)
    lineage: Lineage = field(default_factory=Lineage)

    @classmethod
    def fitted(cls, model: "Model", context: "FitContext") -> Self:
        return cls.assembled(model, context, *model.fit_to(context))

    @classmethod
    def assembled(cls, model: "Model", context: "FitContext", x: CSR, fitted: "Fitted") -> Self:
        data, scope = context.data, model.weighting.scope(context.data)
        views = (x, *(weighting.matrix(data) for weighting in model.weightings[1:]))
        dislikes = scope.disevents_among(scope.items).pairs(scope.shape)
        made = cls(
            model.name,
            model.as_fitted(fitted).settings,
            context.repeats,
            Audience(scope.users, model.weightings, views, dislikes),
            scope.items,
            model.ranker(fitted.scorer, data),
            data.catalogue,
            fitted.note,
            data.without_paths(),
            fitted.state,
        )
        vars(made)["model"] = model.as_fitted(fitted)  # a model of one's own has no name to look up
        return made

    @property
    def users(self) -> Ids:
        return self.audience.users

    @cached_property
    def model(self) -> "Model":
        """The settings that fit this recommender again."""
        from recsmith.models.registry import model_class

        return model_class(self.name)(**self.settings, given=frozenset())

    @cached_property
    def log(self) -> Interactions:
        """The events that it was fitted on. A model of format 1 kept only its pairs."""
        if self.data is not None:
            return self.data
        sides = self.audience.views[0], self.audience.dislikes
        likes, dislikes = (Events(rows.row_numbers(), np.array(rows.indices)) for rows in sides)
        return Interactions(self.users, self.items, likes, dislikes, self.items, self.catalogue)

    def query(self, users: Any, histories: Any) -> Query:
        min_rating = None if self.data is None else self.data.report.min_rating
        return Query(self.audience, self.items, users, histories, min_rating)

    def pruned_events(self, users: list[Any] | None) -> tuple[CSR, CSR] | None:
        """The likes and dislikes of these users, or of all, that were too few to be fitted on."""
        if self.data is None or (pruned := self.data.pruned) is None:
            return None
        if users is None:
            rows = pruned.users.locate(self.users)[self.users.natural_order()]
        else:
            rows = pruned.users.find(users)
        shape = len(pruned.users), len(self.items)
        sides = pruned.events_among, pruned.disevents_among
        likes, dislikes = self._remembered(
            "pruned", lambda: [among(self.items).pairs(shape) for among in sides]
        )
        return likes.take(rows), dislikes.take(rows)

    def known_items(self, items: Any) -> Indices:
        wanted = as_list(items)
        positions = self.items.find(wanted)
        if unknown := [wanted[at] for at in np.flatnonzero(positions < 0)]:
            raise DataError(
                f"The model does not know the item {some(unknown)}; use an ID that has likes "
                "in its data."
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
        from recsmith.features.terms import counted

        name = self._attribute_named(name)
        column, kind = self._attributes[name], "tags" if self._has_tags(name) else "category"
        return self._remembered(("cap", name), lambda: counted(column, kind)[1])

    @cached_property
    def titles(self) -> pa.Array | None:
        has_titles = TITLE in self._attributes.column_names
        return self._attributes[TITLE].combine_chunks() if has_titles else None

    @cached_property
    def pairs(self) -> tuple[CSR, CSR]:
        """Who has what, unweighted: by user and by item."""
        histories = self.audience.views[0]
        by_user = histories.with_values(np.ones(len(histories.values)))
        return by_user, by_user.transposed()

    @cached_property
    def _attributes(self) -> pa.Table:
        return pa.table({}) if self.catalogue is None else self.catalogue.attributes_of(self.items)

    def _has_tags(self, name: str) -> bool:
        return self.catalogue is not None and self.catalogue.kinds.get(name) == "tags"

    def _attribute_named(self, name: str) -> str:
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
