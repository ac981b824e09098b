"""The verbs that give lists. They import pandas when called, so a server starts without it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Unpack

from recsmith.data.item_lists import is_frame
from recsmith.errors import SettingError, suggest
from recsmith.recommender import answers
from recsmith.recommender.answers import DEFAULT_K
from recsmith.recommender.audience import audience
from recsmith.recommender.explaining import explained
from recsmith.recommender.query import Query
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor, running
from recsmith.runtime.options import Run, RunOptions, log
from recsmith.scoring.rules import NO_RULES, RULE_NAMES, RuleOptions, Rules

if TYPE_CHECKING:
    import pandas as pd

    from recsmith.data.item_lists import ItemList

Histories = Sequence[Iterable[Any]] | Mapping[Any, Iterable[Any]]
Columns = str | Iterable[str] | None
OPTION_NAMES = (*RULE_NAMES, *(each.name for each in fields(Run)))


class ListOptions(RuleOptions, RunOptions, total=False):
    """The rules and the run options, as keyword arguments."""


class ListMethods(RecommenderState):
    def recommend(
        self,
        users: Iterable[Any] | Any = None,
        histories: Histories | None = None,
        k: int | None = None,
        *,
        candidates: "ItemList | None" = None,
        reasons: int = 0,
        columns: Columns = None,
        wide: bool = False,
        **options: Unpack[ListOptions],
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
            candidates: The items to put in order: one list, or a list by user.
            reasons: How many items of the history to name as the reason for each item.
            columns: Columns of the items table to add.
            wide: Whether to give one row a user, with the columns item_1, item_2 and so on.
            **options: The `Rules`, which are `allow`, `exclude`, `where`, `cap`, `boost`,
                `diversity`, `repeats`, `not_within_days` and `new_items`. Also the run options,
                such as `threads`.

        Returns:
            A frame of user, item, rank, score, title if there are titles, and fallback. Items that
            the model does not know are skipped, and listed in `attrs["unknown_items"]`.

        Raises:
            SettingError: An argument is out of range or of the wrong form.
            DataError: A history cannot be read, or a rule names an unknown column or value.
            TooLargeError: The lists would not fit in memory.

        Example:
            >>> rec.recommend(["u1"], k=5, where="stock>0", boost={"margin>0.3": 1.5})
            >>> rec.recommend(histories=[["a", "b"]])
        """
        from recsmith.recommender.frames import Layout, of_lists

        rules, work = _parted(options)
        with work as executor:
            answer = answers.recommended(self, users, histories, k, rules, executor, candidates)
            return of_lists(answer, self.attributes, Layout(columns, wide, reasons), "user", True)

    def similar(
        self,
        items: Iterable[Any] | Any,
        k: int = DEFAULT_K,
        *,
        users: Iterable[Any] | Any = None,
        columns: Columns = None,
        wide: bool = False,
        **options: Unpack[ListOptions],
    ) -> "pd.DataFrame":
        """The items most like each of some items. New items take part on both sides.

        A model that does not relate items to each other answers by the cosine of their users.

        Args:
            items: One ID or several.
            k: The length of each list.
            users: Who will see the lists, for the rules on what they have had: one ID for all, or
                one for each.
            columns: As in `recommend`.
            wide: Whether to give one row for each of `items`.
            **options: As in `recommend`. In a condition, @ stands for the item asked about.

        Returns:
            A frame of query, item, rank, score and perhaps title.

        Raises:
            DataError: The model does not know an item, or a column or value of a rule.

        Example:
            >>> rec.similar(["a"], k=5, where="brand!=@brand")
        """
        from recsmith.recommender.frames import Layout, of_lists

        (rules, work), positions = _parted(options), self.known_items(items, self.all_items)
        with work as executor:
            answer = answers.similar(self, positions, users, k, rules, executor)
            return of_lists(answer, self.attributes, Layout(columns, wide), "query")

    def together(
        self,
        baskets: Histories,
        k: int = DEFAULT_K,
        *,
        users: Iterable[Any] | Any = None,
        reasons: int = 0,
        columns: Columns = None,
        wide: bool = False,
        **options: Unpack[ListOptions],
    ) -> "pd.DataFrame":
        """What completes each of some baskets. A basket of one item gives what goes with that.

        Args:
            baskets: In any form of the `histories` of `recommend`. A frame with baskets and no
                users gets a list for each basket.
            k: The length of each list.
            users: As in `similar`.
            reasons: How many items of the basket to name as the reason for each item.
            columns: As in `recommend`.
            wide: Whether to give one row a basket.
            **options: As in `recommend`. In a condition, @ stands for the basket's items.

        Returns:
            A frame as from `recommend`. If the model was fitted without baskets, it goes by the
            users' histories, logs that, and sets `attrs["from_baskets"]` to False.

        Raises:
            SettingError: An argument is out of range or of the wrong form.
            DataError: A basket cannot be read, or a rule names an unknown column or value.

        Example:
            >>> rec.together([["a", "b"]], k=5)
        """
        from recsmith.recommender.frames import Layout, of_lists

        rules, work = _parted(options)
        with work as executor:
            answer = answers.together(self, baskets, users, k, rules, executor)
            frame = of_lists(answer, self.attributes, Layout(columns, wide, reasons), "user", True)
        if self.basket_ranker is None:
            log.warning(answers.NO_BASKETS)
        frame.attrs["from_baskets"] = self.basket_ranker is not None
        return frame

    def audience(
        self,
        items: Iterable[Any] | Any,
        k: int = 100,
        *,
        columns: Columns = None,
        wide: bool = False,
        **options: Unpack[ListOptions],
    ) -> "pd.DataFrame":
        """The users most likely to take each of some items, which may be new.

        Args:
            items: One ID or several.
            k: The length of each list.
            columns: Columns of the users table to add.
            wide: Whether to give one row an item.
            **options: As in `recommend`, but here the rules are about users: `allow` and `exclude`
                list them, and conditions and caps go by the users table. Those who have the item
                are left out unless `repeats` is set.

        Returns:
            A frame of item, user, rank and score.

        Raises:
            DataError: The model does not know an item, or a column or value of a rule.

        Example:
            >>> rec.audience(["a"], k=100)
        """
        from recsmith.recommender.frames import Layout, of_lists

        (rules, work), positions = _parted(options), self.known_items(items, self.all_items)
        with work as executor:
            answer = audience(self, positions, k, rules, executor)
            return of_lists(answer, self.user_attributes, Layout(columns, wide), "item")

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


def _parted(options: Mapping[str, Any]) -> tuple[Rules, AbstractContextManager[Executor]]:
    """The rules among a call's keywords, and the executor that the others ask for."""
    if not options:
        return NO_RULES, nullcontext(Executor.with_threads())
    for name in options.keys() - OPTION_NAMES:
        raise SettingError(f"There is no option {name!r}; {suggest(name, OPTION_NAMES)}")
    run = {name: value for name, value in options.items() if name not in RULE_NAMES}
    rules = Rules.of({name: value for name, value in options.items() if name not in run})
    return rules, running(Run(**run)) if run else nullcontext(Executor.with_threads())
