"""What a recommender holds, and the look-ups that all its answers share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from recsmith.arrays import Indices, Longs
from recsmith.data.catalogue import Catalogue
from recsmith.data.history import History
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.data.item_lists import as_list
from recsmith.data.weighting import Weighting
from recsmith.errors import DataError, SettingError, some
from recsmith.kernels.csr import CSR
from recsmith.recommender.attributes import NO_ARRAYS, Attributes, RuleArrays
from recsmith.scoring.embedding import Embedding
from recsmith.scoring.neighbours import CosineOfUsers
from recsmith.scoring.new_items import NewItems, SimilarWithNew
from recsmith.scoring.ranker import Ranker
from recsmith.scoring.rules import NO_RULES, Rules
from recsmith.store import Lineage

if TYPE_CHECKING:
    from recsmith.models.base import FitContext, Fitted, Model


@dataclass(frozen=True, eq=False, repr=False)
class RecommenderState:
    """All fields but `lineage` are saved.

    `history` has the events of `data` for each of `users`, over `items`; either may go on past
    those of `data`, with ones that have only features. `state` is read only by an update.
    `basket_ranker` answers `together`, and `rule_arrays` are made of `rules` and the items table.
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
    basket_ranker: Ranker | None = None
    wants_baskets: bool = True  # whether an update fits that ranker
    new_items: NewItems | None = None
    rules: Rules = NO_RULES
    rule_arrays: RuleArrays = NO_ARRAYS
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

    def under(self, rules: Rules) -> Self:
        """With these saved rules. The last item with a value that they name may have gone."""
        arrays = self.attributes.arrays(rules, NO_ARRAYS, strict=False)
        return self.changed(rules=rules, rule_arrays=arrays)

    def changed(self, **fields: Any) -> Self:
        """As `replace`, but a model of one's own is kept: it has no name to look up."""
        made = replace(self, **fields)
        vars(made).update({name: each for name, each in vars(self).items() if name == "model"})
        return made

    def pruned_history(self, users: list[Any] | None) -> History | None:
        """The events of these users, or of all, that were too few to be fitted on."""
        if (pruned := self.data.pruned) is None:
            return None
        if users is None:
            return self._pruned.take(pruned.users.locate(self.users)[self.users.natural_order()])
        return self._pruned.take(pruned.users.find(users))

    def known_items(self, items: Any, among: Ids | None = None) -> Indices:
        wanted = as_list(items)
        positions = (self.items if among is None else among).find(wanted)
        if unknown := [wanted[at] for at in np.flatnonzero(positions < 0)]:
            raise DataError(
                f"The model does not know the item {some(unknown)}; use an ID that is in its data."
            )
        return positions

    def vectors_of(self, items: Indices) -> tuple[CSR, Indices]:
        """What diversity compares items by, and the row of each: their vectors, or their users."""
        if not isinstance(scorer := self.ranker.scorer, Embedding):
            return self.by_item, items
        is_known = items < len(scorer.item_vectors)
        vectors = scorer.item_vectors[items * is_known] * is_known[:, None]
        return CSR.from_dense(vectors), np.arange(len(items), dtype=np.int32)

    def placing(self, ranker: Ranker) -> Ranker:
        """Lists the new items as `ranker` would, if it knew them."""
        assert self.new_items is not None
        if ranker not in (made := vars(self).setdefault("_placing", {})):
            made[ranker] = self.new_items.ranker(ranker)
        found: Ranker = made[ranker]
        return found

    @cached_property
    def all_items(self) -> Ids:
        """`items`, and after them the new ones that the model itself cannot place."""
        return self.items if self.new_items is None else self.items.extended(self.new_items.ids)

    @cached_property
    def full_history(self) -> History:
        """Over `all_items`. Someone may have rated a new one low."""
        if self.all_items is self.items or self.history.dislikes is None:
            return self.history.resized(len(self.all_items))
        return self.data.histories(self.users, self.all_items)

    @cached_property
    def attributes(self) -> Attributes:
        return Attributes(self.catalogue, self.all_items, "item")

    @cached_property
    def user_attributes(self) -> Attributes:
        return Attributes(self.data.people, self.users, "user")

    @cached_property
    def similarity(self) -> Ranker:
        """Its scores for a history of one item are the similarities to it, of `all_items`."""
        scorer = self.ranker.scorer.for_similar_items()
        scorer = scorer if scorer.relates_items else self.by_shared_users.scorer
        if self.new_items is not None and self.all_items is not self.items:
            scorer = SimilarWithNew(scorer, self.new_items)
        return Ranker(scorer, Weighting(), np.zeros(len(self.all_items), np.float32))

    @cached_property
    def by_shared_users(self) -> Ranker:
        """Stands in where the model says nothing of which items go together."""
        scorer = CosineOfUsers.of(self.by_user, self.by_item.block(0, len(self.items)))
        return Ranker(scorer, Weighting(), self.ranker.popularity)

    @cached_property
    def best_sellers(self) -> Longs:
        return np.argsort(-self.ranker.popularity, kind="stable")

    @cached_property
    def by_user(self) -> CSR:
        """Who has what, unweighted."""
        return self.history.matrix()

    @cached_property
    def by_item(self) -> CSR:
        """The same with a row for each of `all_items`."""
        return self.by_user.resized(len(self.all_items)).transposed()

    @cached_property
    def _pruned(self) -> History:
        pruned = self.data.pruned
        assert pruned is not None
        return pruned.histories(pruned.users, self.all_items)
