"""Folding new events into a fitted model."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from recsmith.data.appending import appended
from recsmith.data.interactions import Events, Interactions
from recsmith.errors import SettingError
from recsmith.models.base import Earlier, Training
from recsmith.recommender.indexing import index_of, with_index
from recsmith.recommender.parts import Parts
from recsmith.runtime.options import Run, log, require_count

P = TypeVar("P", bound=Parts)


def updated(parts: P, source: Any, reading: dict[str, Any], epochs: int | None, run: Run) -> P:
    if epochs is not None:
        require_count("epochs", epochs)
    model, before = parts.model, parts.data or _from_histories(parts)
    data = appended(before, source, reading)
    if data is before:
        log.info("The model has all these events already.")
        return parts
    earlier = Earlier(before, parts.ranker.scorer, parts.state, epochs)
    made = parts.fitted(model, Training(data, run, parts.repeats, earlier=earlier))
    log.info(
        "Added %s likes, %s users and %s items. %s",
        *(
            f"{a - b:,}"
            for a, b in zip((len(data), *data.shape), (len(before), *before.shape), strict=True)
        ),
        made.note,
    )
    index = index_of(parts)
    return made if index is None else with_index(made, index.wanted)


def _from_histories(parts: Parts) -> Interactions:
    """The log of a model of format 1, which kept only its matrix."""
    audience, pairs = parts.audience, parts.audience.views[0]
    timed = any(w.half_life or w.counts_repeats or w.ratings for w in audience.weightings)
    members = getattr(parts.model, "members", ())
    if (
        timed
        or (pairs.values != 1).any()
        or any(each.trend or each.settings.get("days") for each in (parts.model, *members))
    ):
        raise SettingError(
            "This model was saved without the times, weights or ratings of its events; fit it "
            "once more, and it can then be updated."
        )
    likes, dislikes = (
        Events(rows.row_numbers(), np.array(rows.indices)) for rows in (pairs, audience.dislikes)
    )
    data = Interactions(audience.users, parts.items, likes, dislikes, parts.items)
    return replace(data, catalogue=parts.catalogue)
