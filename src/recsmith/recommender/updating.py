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
from recsmith.recommender.indexing import indexed_like
from recsmith.recommender.parts import Parts
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log, require_count
from recsmith.runtime.threads import thread_count
from recsmith.scoring.scorer import Changes

P = TypeVar("P", bound=Parts)


def updated(
    parts: P, source: Any, reading: dict[str, Any], epochs: int | None, run: Run, executor: Executor
) -> P:
    if epochs is not None:
        require_count("epochs", epochs)
    if not parts.can_update:
        raise SettingError(
            "This model was saved without the times, weights or ratings of its events; fit it "
            "once more, and it can then be updated."
        )
    model, before = parts.model, parts.data
    data = appended(before, source, reading, executor.threads)
    if data is before:
        log.info("The model has all these events already.")
        return parts
    earlier = WarmStart(before, parts.ranker.scorer, parts.state, epochs)
    context = FitContext(data, run, parts.repeats, executor, warm_start=earlier)
    made = parts.assembled(model, context, model.fit_to(context))
    log.info(
        "Added %s events, %s users and %s items. %s",
        *(
            f"{a - b:,}"
            for a, b in zip((len(data), *data.shape), (len(before), *before.shape), strict=True)
        ),
        made.note,
    )
    return indexed_like(made, parts, executor)


def with_items(parts: P, source: Any, run: Run) -> P:
    table, new, changed = _table(parts, source, "item", parts.catalogue, parts.items)
    if len(changed):
        changes = Changes("item", table, changed, parts.items.locate(changed), run)
        changed_parts = replace(parts, ranker=parts.ranker.with_changes(changes))
        parts = indexed_like(changed_parts, parts, Executor(thread_count(run.threads)))
    parts = replace(parts, data=replace(parts.data, catalogue=table))
    ranker = parts.ranker.with_items(table, new, run) if len(new) else parts.ranker
    if ranker is None:
        log.warning(
            "%s cannot place the %s new items, and will not recommend them; content-knn and "
            "two-tower can, when fitted with --items.", parts.name, f"{len(new):,}",
        )  # fmt: skip
        return parts
    items = parts.items.extended(new)  # someone may have rated one of them low already
    return replace(
        parts, items=items, ranker=ranker, history=parts.data.histories(parts.users, items)
    )


def with_users(parts: P, source: Any, run: Run) -> P:
    table, new, changed = _table(parts, source, "user", parts.data.people, parts.users)
    parts = replace(parts, data=replace(parts.data, people=table))
    if len(changed):
        changes = Changes("user", table, changed, parts.users.locate(changed), run)
        parts = replace(parts, ranker=parts.ranker.with_changes(changes))
    if len(new) == 0:
        return parts
    scorer = parts.ranker.scorer.with_users(table, new, run)
    if scorer is None:
        log.warning(
            "%s cannot place users by their features, so new ones get the fallback; two-tower "
            "can, when fitted with --users.", parts.name,
        )  # fmt: skip
        return parts
    users, ranker = parts.users.extended(new), replace(parts.ranker, scorer=scorer)
    return replace(
        parts, users=users, ranker=ranker, history=parts.data.histories(users, parts.items)
    )


def _table(
    parts: Parts, source: Any, role: str, earlier: Catalogue | None, known: Ids
) -> tuple[Catalogue, Ids, Ids]:
    """The earlier table with these rows, the IDs that are new, and those with other features."""
    columns = parts.data.report.columns
    added = without_stray_rows(read_more(source, role, columns.get(role, role), earlier), known)
    is_known = known.locate(added.ids) >= 0
    new = added.ids.subset(np.flatnonzero(~is_known))
    if len(new) and added.kinds and not added.kinds.keys() & set(added.attributes.column_names):
        raise DataError(
            f"The table of new {role}s has none of the model's features; give it the columns "
            f"{', '.join(map(repr, added.kinds))}."
        )
    if earlier is None:
        return added, new, new.subset(np.empty(0, int))
    table = merged(earlier, added)
    return table, new, _changed(earlier, table, added.ids.subset(np.flatnonzero(is_known)))


def _changed(before: Catalogue, after: Catalogue, ids: Ids) -> Ids:
    old, new, differs = (
        before.attributes_of(ids),
        after.attributes_of(ids),
        np.zeros(len(ids), bool),
    )
    for name in before.kinds:
        if not old[name].equals(new[name]):
            pairs = old[name].to_pylist(), new[name].to_pylist()
            differs |= np.fromiter(map(operator.ne, *pairs), bool)
    return ids.subset(np.flatnonzero(differs))
