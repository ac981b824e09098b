"""Folding new events into a fitted model."""

from typing import Any, TypeVar

from recsmith.errors import SettingError
from recsmith.io.appending import appended
from recsmith.models.base import FitContext, WarmStart
from recsmith.recommender.indexing import indexed_like
from recsmith.recommender.parts import Parts
from recsmith.runtime.executor import Executor
from recsmith.runtime.options import Run, log, require_count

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
    data = appended(before, source, reading)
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
