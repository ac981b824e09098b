"""What a recommender holds, and the look-ups that all its answers share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from recsmith.arrays import Indices, Mask
from recsmith.data import columns
from recsmith.data.catalogue import TITLE, Catalogue
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.item_lists import as_list
from recsmith.errors import DataError, SettingError, some
from recsmith.kernels.rows import Rows
from recsmith.scoring.query import Audience
from recsmith.scoring.ranker import Ranker

if TYPE_CHECKING:
    from recsmith.models.base import Fitted, Model, Training

REMEMBERED_CONDITIONS = 32


@dataclass(frozen=True, eq=False, repr=False)
class Parts:
    """The fields are what is saved. `data` and `state` are read only by an update."""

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

    @classmethod
    def fitted(cls, model: "Model", training: "Training") -> Self:
        return cls.assembled(model, training, *model.fit_to(training))

    @classmethod
    def assembled(cls, model: "Model", training: "Training", x: Rows, fitted: "Fitted") -> Self:
        data, scope = training.data, model.weighting.scope(training.data)
        views = (x, *(weighting.matrix(data) for weighting in model.weightings[1:]))
        dislikes = scope.dislikes_among(scope.items).pairs(scope.shape)
        made = cls(
            model.name,
            model.as_fitted(fitted).settings,
            training.repeats,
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

        return model_class(self.name)(**self.settings)

    def known_items(self, items: Any) -> Indices:
        wanted = as_list(items)
        positions = self.items.find(wanted)
        if unknown := [wanted[at] for at in np.flatnonzero(positions < 0)]:
            raise DataError(
                f"The model does not know the item {some(unknown)}; use an ID that has likes "
                "in its data."
            )
        return positions

    def groups(self, name: str) -> Rows:
        """Each item's values in a column of the items table: one, or several if they are tags."""
        from recsmith.features.terms import counted

        if self.catalogue is None or self._attributes.num_columns == 0:
            raise SettingError("The model has no item attributes to cap by; fit it with --items.")
        name = columns.named(self._attributes.column_names, name)
        if name not in self._groups:
            kind = "tags" if self.catalogue.kinds.get(name) == "tags" else "category"
            self._groups[name] = counted(self._attributes[name], kind)[1]
        return self._groups[name]

    @cached_property
    def _groups(self) -> dict[str, Rows]:
        return {}

    @cached_property
    def titles(self) -> pa.Array | None:
        has_titles = TITLE in self._attributes.column_names
        return self._attributes[TITLE].combine_chunks() if has_titles else None

    @cached_property
    def meeting(self) -> Callable[[str], Mask]:
        """Marks the items that meet a condition. A server is asked the same few all day."""
        from recsmith.data.conditions import parse_conditions

        attributes = self._attributes  # not `self`, or a replaced model would linger in a cycle
        if attributes.num_columns == 0:
            raise SettingError(
                "The model has no item attributes to filter by; fit it with --items."
            )

        def meeting(text: str) -> Mask:
            (condition,) = parse_conditions(text)
            return condition.holds(
                attributes[columns.named(attributes.column_names, condition.column)]
            )

        return lru_cache(REMEMBERED_CONDITIONS)(meeting)

    @cached_property
    def pairs(self) -> tuple[Rows, Rows]:
        """Who has what, unweighted: by user and by item."""
        histories = self.audience.views[0]
        by_user = histories.with_values(np.ones(len(histories.values)))
        return by_user, by_user.transposed()

    @cached_property
    def _attributes(self) -> pa.Table:
        return pa.table({}) if self.catalogue is None else self.catalogue.attributes_of(self.items)
