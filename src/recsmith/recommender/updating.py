"""Folding new events into a fitted model."""

from typing import Any, TypeVar

from recsmith.errors import SettingError
from recsmith.io.appending import appended
from recsmith.models.base import FitContext, WarmStart
from recsmith.recommender.indexing import indexed_like
from recsmith.recommender.parts import Parts
from recsmith.runtime.options import Run, log, require_count

P = TypeVar("P", bound=Parts)


def updated(parts: P, source: Any, reading: dict[str, Any], epochs: int | None, run: Run) -> P:
    if epochs is not None:
        require_count("epochs", epochs)
    if parts.data is None:
        _require_events(parts)
    model, before = parts.model, parts.log
    data = appended(before, source, reading)
    if data is before:
        log.info("The model has all these events already.")
        return parts
    earlier = WarmStart(before, parts.ranker.scorer, parts.state, epochs)
    made = parts.fitted(model, FitContext(data, run, parts.repeats, warm_start=earlier))
    log.info(
        "Added %s likes, %s users and %s items. %s",
        *(
            f"{a - b:,}"
            for a, b in zip((len(data), *data.shape), (len(before), *before.shape), strict=True)
        ),
        made.note,
    )
    return indexed_like(made, parts)


def _require_events(parts: Parts) -> None:
    """A model of format 1 kept only its matrix."""
    audience, members = parts.audience, getattr(parts.model, "members", ())
    if (
        any(w.half_life or w.counts_repeats or w.ratings for w in audience.weightings)
        or (audience.views[0].values != 1).any()
        or any(each.trend or each.settings.get("days") for each in (parts.model, *members))
    ):
        raise SettingError(
            "This model was saved without the times, weights or ratings of its events; fit it "
            "once more, and it can then be updated."
        )
