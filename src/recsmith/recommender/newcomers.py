"""Adding items or users to a fitted model from their features, with no training."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from recsmith.data.catalogue import Catalogue
from recsmith.data.ids import Ids
from recsmith.data.read_catalogue import read_more, without_stray_rows
from recsmith.errors import DataError
from recsmith.kernels.rows import Rows
from recsmith.recommender.parts import Parts
from recsmith.runtime.options import log
from recsmith.scoring.mixture import Mixture

P = TypeVar("P", bound=Parts)


def with_items(parts: P, source: Any) -> P:
    table, new = _table(parts, source, "item", parts.catalogue, parts.items)
    parts = replace(
        parts, catalogue=table, data=parts.data and replace(parts.data, catalogue=table)
    )
    ranker = parts.ranker.with_items(table, new) if len(new) else parts.ranker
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
        dislikes = parts.data.dislikes_among(items).pairs(dislikes.shape)
    return replace(
        parts,
        items=items,
        ranker=ranker,
        audience=replace(audience, views=views, dislikes=dislikes),
    )


def with_users(parts: P, source: Any) -> P:
    table, new = _table(
        parts, source, "user", parts.data.people if parts.data else None, parts.users
    )
    scorer = parts.ranker.scorer.with_users(table, new) if len(new) else parts.ranker.scorer
    if scorer is None:
        log.warning(
            "%s cannot place users by their features, so new ones get the fallback; two-tower "
            "can, when fitted with --users.", parts.name,
        )  # fmt: skip
        return parts
    audience = parts.audience
    *views, dislikes = (
        Rows.stacked([rows, Rows.empty(len(new), rows.width)])
        for rows in (*audience.views, audience.dislikes)
    )
    return replace(
        parts,
        audience=replace(
            audience, users=audience.users.extended(new), views=tuple(views), dislikes=dislikes
        ),
        ranker=replace(parts.ranker, scorer=scorer),
        data=parts.data and replace(parts.data, people=table),
    )


def _table(
    parts: Parts, source: Any, role: str, earlier: Catalogue | None, known: Ids
) -> tuple[Catalogue, Ids]:
    """The earlier table with these rows, and those of their IDs that the model does not know."""
    columns = {} if parts.data is None else parts.data.report.columns
    added = without_stray_rows(read_more(source, role, columns.get(role, role), earlier), known)
    new = added.ids.subset(np.flatnonzero(known.locate(added.ids) < 0))
    if len(new) and added.kinds and not added.kinds.keys() & set(added.attributes.column_names):
        raise DataError(
            f"The table of new {role}s has none of the model's features; give it the columns "
            f"{', '.join(map(repr, added.kinds))}."
        )
    return added if earlier is None else earlier.merged(added), new
