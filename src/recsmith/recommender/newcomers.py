"""New and changed rows of a fitted model's items or users, which count with no training."""

import operator
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.errors import DataError
from recsmith.io.catalogue import merged, read_more, without_stray_rows
from recsmith.kernels.csr import CSR
from recsmith.recommender.indexing import indexed_like
from recsmith.recommender.parts import Parts
from recsmith.runtime.options import log
from recsmith.scoring.mixture import Mixture
from recsmith.scoring.scorer import Changes

P = TypeVar("P", bound=Parts)


def with_items(parts: P, source: Any, device: str) -> P:
    table, new, changed = _table(parts, source, "item", parts.catalogue, parts.items)
    if len(changed):
        changes = Changes("item", table, changed, parts.items.locate(changed), device)
        parts = indexed_like(replace(parts, ranker=parts.ranker.with_changes(changes)), parts)
    parts = replace(
        parts, catalogue=table, data=parts.data and replace(parts.data, catalogue=table)
    )
    ranker = parts.ranker.with_items(table, new, device) if len(new) else parts.ranker
    if ranker is None:
        log.warning(
            "%s cannot place the %s new items, and will not recommend them; content-knn and "
            "two-tower can, when fitted with --items.", parts.name, f"{len(new):,}",
        )  # fmt: skip
        return parts
    items, audience = parts.items.extended(new), parts.audience
    readers = [ranker, *(ranker.scorer.members if isinstance(ranker.scorer, Mixture) else ())]
    views = tuple(
        v.resized(len(r.popularity)) for v, r in zip(audience.views, readers, strict=True)
    )
    dislikes = audience.dislikes.resized(len(items))
    if parts.data is not None:  # someone may have rated one of them low already
        dislikes = parts.data.disevents_among(items).pairs(dislikes.shape)
    return replace(
        parts,
        items=items,
        ranker=ranker,
        audience=replace(audience, views=views, dislikes=dislikes),
    )


def with_users(parts: P, source: Any, device: str) -> P:
    earlier = parts.data.people if parts.data else None
    table, new, changed = _table(parts, source, "user", earlier, parts.users)
    parts = replace(parts, data=parts.data and replace(parts.data, people=table))
    if len(changed):
        changes = Changes("user", table, changed, parts.users.locate(changed), device)
        parts = replace(parts, ranker=parts.ranker.with_changes(changes))
    if len(new) == 0:
        return parts
    scorer = parts.ranker.scorer.with_users(table, new, device)
    if scorer is None:
        log.warning(
            "%s cannot place users by their features, so new ones get the fallback; two-tower "
            "can, when fitted with --users.", parts.name,
        )  # fmt: skip
        return parts
    audience = parts.audience
    *views, dislikes = (
        CSR.stacked([rows, CSR.empty(len(new), rows.width)])
        for rows in (*audience.views, audience.dislikes)
    )
    return replace(
        parts,
        audience=replace(
            audience, users=audience.users.extended(new), views=tuple(views), dislikes=dislikes
        ),
        ranker=replace(parts.ranker, scorer=scorer),
    )


def _table(
    parts: Parts, source: Any, role: str, earlier: Catalogue | None, known: Ids
) -> tuple[Catalogue, Ids, Ids]:
    """The earlier table with these rows, the IDs that are new, and those with other features."""
    columns = {} if parts.data is None else parts.data.report.columns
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
