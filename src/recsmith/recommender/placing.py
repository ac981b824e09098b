"""Finding the nearest items, by content, of those that have no events."""

from dataclasses import replace

import numpy as np

from recsmith.data.catalogue import TITLE, Catalogue, has_features
from recsmith.data.ids import Ids
from recsmith.data.interactions import Interactions
from recsmith.errors import RecsmithError
from recsmith.features.table import Features
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log
from recsmith.scoring.content import nearest_by_content
from recsmith.scoring.new_items import NewItems

N_NEAREST, SHARPNESS = 20, 8


def placed(
    data: Interactions, items: Ids, added: Ids | None, run: Run, executor: Executor
) -> NewItems | None:
    """The items of the table that are not in the log, of a model that knows `items`.

    A table of the log's own titles also has rows that reading dropped, so there only the items
    that were `added` are new.
    """
    table, n_known, everything = data.catalogue, len(data.items), items
    if table is None:
        return None
    if len(items) == n_known:  # otherwise the model has placed them itself
        everything = items.extended(table.ids if has_features(table) else added or items)
    if len(everything) == n_known or not (table := content_of(table)).kinds:
        return None
    try:
        encoded = Features.learn(table, everything, "item", run).encode(table, everything, run)
    except RecsmithError as error:  # a fit is worth more than its new items
        log.warning("New items cannot be placed. %s", error)
        return None
    new, is_known = np.arange(n_known, len(everything)), np.arange(len(everything)) < n_known
    cosines = nearest_by_content(encoded, new, N_NEAREST, executor, is_known)._replace(
        width=n_known
    )
    kept = np.flatnonzero((cosines.lengths > 0) | (new < len(items)))
    weights = cosines.with_values(cosines.values**SHARPNESS + 1e-20).take(kept)
    weights = weights.scale_rows(1 / np.maximum(weights.row_sums(), 1e-20))
    return NewItems(everything.subset(new[kept]), weights) if len(kept) else None


def content_of(table: Catalogue) -> Catalogue:
    """Numbers such as the stock change daily, so they count only where there is nothing else."""
    titles = {TITLE: "text"} if TITLE in table.attributes.column_names else {}
    kinds = {name: kind for name, kind in table.kinds.items() if kind != "number"}
    return replace(table, kinds=kinds or titles or table.kinds)
