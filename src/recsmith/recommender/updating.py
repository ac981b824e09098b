"""Changing a fitted model: new events, and new or changed rows of its items or users."""

import operator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.errors import DataError, SettingError
from recsmith.io.appending import appended
from recsmith.io.catalogue import merged, read_more, without_stray_rows
from recsmith.models.base import FitContext, WarmStart
from recsmith.recommender.fitting import equipped
from recsmith.recommender.indexing import indexed_like
from recsmith.recommender.placing import content_of, placed
from recsmith.recommender.state import RecommenderState
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log, require_count
from recsmith.scoring.scorer import Changes

P = TypeVar("P", bound=RecommenderState)


def updated(
    rec: P, source: Any, reading: dict[str, Any], epochs: int | None, run: Run, executor: Executor
) -> P:
    if epochs is not None:
        require_count("epochs", epochs)
    if not rec.can_update:
        raise SettingError(
            "This model was saved without the times, weights or ratings of its events, or was not "
            "fitted on them all; fit it once more, and it can then be updated."
        )
    model, before = rec.model, rec.data
    data = appended(before, source, reading, executor.threads)
    if data is before:
        log.info("The model has all these events already.")
        return rec
    earlier = WarmStart(before, rec.ranker.scorer, rec.state, epochs)
    context = FitContext(data, run, rec.repeats, executor, warm_start=earlier)
    made = rec.assembled(model, context, model.fit_to(context))
    added = rec.new_items and rec.new_items.ids
    made = equipped(made, rec.wants_baskets, rec.rules, run, executor, added)
    log.info(
        "Added %s events, %s users and %s items. %s",
        *(
            f"{a - b:,}"
            for a, b in zip((len(data), *data.shape), (len(before), *before.shape), strict=True)
        ),
        made.note,
    )
    return indexed_like(made, rec, executor)


def with_items(rec: P, source: Any, run: Run) -> P:
    table, new, changed = _table(rec, source, "item", rec.catalogue, rec.all_items)
    executor, at = Executor.with_threads(run.threads), rec.items.locate(changed)
    if len(scored := np.flatnonzero(at >= 0)):
        changes = Changes("item", table, changed.subset(scored), at[scored], run)
        rec = indexed_like(replace(rec, ranker=rec.ranker.with_changes(changes)), rec, executor)
    rec = replace(rec, data=replace(rec.data, catalogue=table))
    if len(new) and (ranker := rec.ranker.with_items(table, new, run)):
        items = rec.items.extended(new)  # someone may have rated one of them low already
        rec = replace(rec, items=items, ranker=ranker, history=rec.data.histories(rec.users, items))
    if len(new) or (len(changed) and rec.new_items):
        added = rec.new_items.ids.extended(new) if rec.new_items else new
        rec = replace(rec, new_items=placed(rec.data, rec.items, added, run, executor))
    if n_unplaced := np.count_nonzero(rec.all_items.locate(new) < 0):
        log.warning(
            "%s of the new items cannot be placed, since no item with events has a word or a "
            "value in common with them.", f"{n_unplaced:,}",
        )  # fmt: skip
    return rec.under(rec.rules)


def with_users(rec: P, source: Any, run: Run) -> P:
    table, new, changed = _table(rec, source, "user", rec.data.people, rec.users)
    rec = replace(rec, data=replace(rec.data, people=table))
    if len(changed):
        changes = Changes("user", table, changed, rec.users.locate(changed), run)
        rec = replace(rec, ranker=rec.ranker.with_changes(changes))
    if len(new) == 0:
        return rec
    scorer = rec.ranker.scorer.with_users(table, new, run)
    if scorer is None:
        log.warning(
            "%s cannot place users by their features, so new ones get the fallback; two-tower "
            "can, when fitted with --users.", rec.name,
        )  # fmt: skip
        return rec
    users, ranker = rec.users.extended(new), replace(rec.ranker, scorer=scorer)
    return replace(rec, users=users, ranker=ranker, history=rec.data.histories(users, rec.items))


def _table(
    rec: RecommenderState, source: Any, role: str, earlier: Catalogue | None, known: Ids
) -> tuple[Catalogue, Ids, Ids]:
    """The earlier table with these rows, the IDs that are new, and those with other features."""
    columns = rec.data.report.columns
    added = without_stray_rows(read_more(source, role, columns.get(role, role), earlier), known)
    is_known = known.locate(added.ids) >= 0
    new = added.ids.subset(np.flatnonzero(~is_known))
    names = set(added.attributes.column_names)
    if not is_known.any() and len(new) and added.kinds and not added.kinds.keys() & names:
        raise DataError(
            f"The table of new {role}s has none of the model's features; give it the columns "
            f"{', '.join(map(repr, added.kinds))}."
        )
    nothing = new.subset(np.empty(0, int))
    if earlier is None:
        return added, new, nothing
    table, features = merged(earlier, added), list(earlier.kinds)
    # The stock and the prices change all day, and must not wait for any encoding.
    if role == "item" and (features := list(content_of(earlier).kinds)) and not names & {*features}:
        return table, nothing, nothing
    return (
        table,
        new,
        _changed(earlier, table, added.ids.subset(np.flatnonzero(is_known)), features),
    )


def _changed(before: Catalogue, after: Catalogue, ids: Ids, names: list[str]) -> Ids:
    old, new, differs = (
        before.attributes_of(ids),
        after.attributes_of(ids),
        np.zeros(len(ids), bool),
    )
    for name in names:
        if not old[name].equals(new[name]):
            pairs = old[name].to_pylist(), new[name].to_pylist()
            differs |= np.fromiter(map(operator.ne, *pairs), bool)
    return ids.subset(np.flatnonzero(differs))
