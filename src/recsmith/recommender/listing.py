"""The one place where rules are applied, to every kind of list."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from recsmith.arrays import Indices, Mask
from recsmith.errors import SettingError
from recsmith.kernels.csr import CSR
from recsmith.kernels.variety import choose
from recsmith.recommender.attributes import (
    NO_ARRAYS,
    Attributes,
    Caps,
    RuleArrays,
    relative_conditions,
    start_of_last,
)
from recsmith.recommender.query import Question
from recsmith.recommender.state import RecommenderState
from recsmith.scoring.ranker import Lists, Ranker, require_room
from recsmith.scoring.rules import Repeats, Rules
from recsmith.scoring.scorer import NO_MATRIX, Request

MIN_POOL, MAX_DIVERSE_K = 100, 1000


class Source(NamedTuple):
    """What a kind of list is ranked by. `repeats` holds unless a rule says otherwise.

    `new` ranks the new items where `ranker` cannot. With `related_only`, a score that is not above
    0 is the absence of any relation. `subjects` has the items that @ stands for in each row. With
    `finds_new`, new items rank like any other unless the call itself gives them places.
    """

    ranker: Ranker
    repeats: Repeats
    new: Callable[[], Ranker] | None = None
    related_only: bool = False
    subjects: CSR | None = None
    finds_new: bool = False


class Listing:
    """Makes lists under a model's saved rules and a call's own.

    Filters, caps and boosts of both apply. A call's `diversity` and `new_items` replace the saved
    ones. `attributes` is of what is listed, and the saved rules hold only where that is items.
    """

    def __init__(self, rec: RecommenderState, given: Rules, attributes: Attributes) -> None:
        self.rec, self.given, self.attributes = rec, given, attributes
        of_items = attributes.role == "item"
        self.rules = [rec.rules] if of_items and rec.rules else []
        self.arrays = rec.rule_arrays if of_items else NO_ARRAYS
        if given:
            self.rules.append(given)
            self.arrays = attributes.arrays(given, self.arrays)

    def rule(self, name: str, default: Any = None) -> Any:
        for each in reversed(self.rules):
            if (value := getattr(each, name)) is not None:
                return value
        return default

    def lists(self, asked: Question, source: Source, k: int) -> Lists:
        self._filter(asked, source.repeats)
        if not self.rules and not source.related_only:
            return source.ranker.rank(asked.request, k)
        request, k = asked.request, min(k, asked.request.n_items)
        if source.subjects is None and relative_conditions([self.given]):
            raise SettingError(
                "@ stands for the item that is asked about, so it is for similar and together; "
                "put quotes around a value that begins with @."
            )
        if source.subjects is None or not (relative := relative_conditions(self.rules)):
            return self._ranked(source, request, k, self.arrays)
        lists = _empty(len(request.users), k)
        for row in range(len(request.users)):
            request.executor.check_time()
            arrays, items = self.arrays, source.subjects.block(row, row + 1).indices
            for text, factor in relative:
                meeting = self.attributes.relative_to(text, items)
                arrays = arrays.only(meeting) if factor is None else arrays.boosted(meeting, factor)
            found = self._ranked(source, request.block(row, row + 1), k, arrays)
            width = found.items.shape[1]
            lists.items[row, :width], lists.scores[row, :width] = found.items[0], found.scores[0]
            lists.fallback[row] = found.fallback[0]
        return lists

    def _filter(self, asked: Question, repeats: Repeats) -> None:
        """The rules that differ from row to row."""
        # Where nobody is named, a saved rule on what they have had is no reason for an empty list.
        ruling = self.rules if asked.pasts else [self.given]
        wanted = {each.repeats for each in ruling} - {None} or {repeats}
        if "only" in wanted:
            had = CSR.empty(*asked.request.blocked.shape)
            for past in asked.pasts:
                had = had.union(past.matrix())
            asked.allow_by_row(had)
        for past in asked.pasts if False in wanted else ():
            asked.block(past.pairs())
        for rules in self.rules:
            if rules.not_within_days:
                self._block_recent(asked, rules.not_within_days)
            # A visitor's history is labelled 0, and must not get the saved lists of the user 0.
            is_nobody = asked.is_anonymous and rules is not self.given
            for lists, narrow in ((rules.exclude, asked.block), (rules.allow, asked.allow_by_row)):
                if isinstance(lists, dict):
                    narrow(asked.rows_of({} if is_nobody else lists)[0])

    def _block_recent(self, asked: Question, days: float) -> None:
        start = start_of_last(days, self.rec.data)
        for past in asked.pasts:
            if (times := past.column("time")) is not None:  # with no time, it has just happened
                past = past._replace(entries=past.entries.select(~(times <= start)))
            asked.block(past.matrix())

    def _ranked(self, source: Source, request: Request, k: int, arrays: RuleArrays) -> Lists:
        if len(arrays.allowed):
            request = _only(request, arrays.allowed[: request.n_items])
        places = self.given.new_items if source.finds_new else self.rule("new_items")
        n_old = len(self.rec.data.items)
        if places is None or request.n_items <= n_old:
            return self._chosen(source, request, k, arrays)
        is_new = np.zeros(request.n_items, bool)
        is_new[n_old:] = True
        if places == 0:
            return self._chosen(source, _only(request, ~is_new), k, arrays)
        placer = source._replace(ranker=source.new()) if source.new else source
        new = self._chosen(placer, _only(request, is_new), min(places, k), arrays)
        old = self._chosen(source, _only(request, ~is_new), k, arrays, new.items)
        return _with_last_places(old, new, k)

    def _chosen(
        self,
        source: Source,
        request: Request,
        k: int,
        arrays: RuleArrays,
        taken: Indices | None = None,
    ) -> Lists:
        """The best k under boosts, caps and diversity. Items that are `taken` count in the caps."""
        ranker = source.ranker if arrays.boost is None else source.ranker.boosted(arrays.boost)

        def best(request: Request, n: int) -> Lists:
            found = ranker.rank(request, n)
            if source.related_only:
                found.items[found.scores <= 0] = -1
            return found

        diversity = float(self.rule("diversity", 0))
        if not diversity and arrays.caps is None:
            return best(request, k)
        if diversity and k > MAX_DIVERSE_K:
            raise SettingError(f"diversity is for lists of up to {MAX_DIVERSE_K:,} items; lower k.")
        groups, limits = arrays.caps or _no_caps(request.n_items)
        pool, order = max(MIN_POOL, 2 * k), np.empty(k, np.int32)
        pools = best(request, pool)
        lists = _empty(len(request.users), k)._replace(fallback=pools.fallback)
        for row, (items, scores) in enumerate(zip(pools.items, pools.scores, strict=True)):
            room, size = limits.copy(), 0
            if taken is not None:
                np.subtract.at(room, groups.take(taken[row]).indices, 1)
            while n_found := np.count_nonzero(items >= 0):
                request.executor.check_time()
                items, scores = items[:n_found], scores[:n_found]
                vectors, rows = self.rec.vectors_of(items) if diversity else (NO_MATRIX, items)
                count = choose(items, scores, groups, room, diversity, vectors, rows, order[size:])
                places = slice(size, size := size + count)
                lists.items[row, places] = items[order[places]]
                lists.scores[row, places] = scores[order[places]]
                if size == k or n_found < pool:
                    break
                # The caps leave too few of these, so ask again without the groups that are full.
                is_open = groups.select(room[groups.indices] <= 0).lengths[: request.n_items] == 0
                is_open[lists.items[row, :size]] = False
                (items,), (scores,), _ = best(_only(request.block(row, row + 1), is_open), pool)
        return lists


def _only(request: Request, allowed: Mask) -> Request:
    return request._replace(allowed=allowed & request.allowed if len(request.allowed) else allowed)


def _no_caps(n_items: int) -> Caps:
    return Caps(CSR.empty(n_items, 0), np.empty(0, np.int32))


def _empty(n_rows: int, k: int) -> Lists:
    require_room(n_rows, k)
    shape = n_rows, k
    return Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(n_rows, bool))


def _with_last_places(old: Lists, new: Lists, k: int) -> Lists:
    """Each of the `old` lists, ending in as many of its `new` items as there are."""
    n_new = np.count_nonzero(new.items >= 0, axis=1)
    n_old = np.minimum(np.count_nonzero(old.items >= 0, axis=1), k - n_new)
    lists = _empty(len(n_new), k)._replace(fallback=old.fallback)
    for part, counts, first in ((old, n_old, np.zeros_like(n_old)), (new, n_new, n_old)):
        rows, ranks = np.nonzero(np.arange(part.items.shape[1]) < counts[:, None])
        lists.items[rows, first[rows] + ranks] = part.items[rows, ranks]
        lists.scores[rows, first[rows] + ranks] = part.scores[rows, ranks]
    return lists
