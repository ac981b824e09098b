"""Opening what earlier releases saved. No other file knows of an earlier format.

Format 1  class names as tags; a weighted matrix for each weighting, and no events
Format 2  the same with the events, unless the model had been loaded from format 1
Format 3  stable tags, and one history of events
"""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from recsmith.arrays import Array
from recsmith.data.history import Events, History
from recsmith.data.interactions import Interactions
from recsmith.data.weighting import Weighting
from recsmith.kernels.csr import CSR
from recsmith.kernels.topk import Scales
from recsmith.scoring.ranker import Ranker
from recsmith.store.tags import constructed
from recsmith.store.tree import Reader
from recsmith.store.validation import validate_parts

FORMAT = 3

RENAMED_FIELDS = {
    "Catalogue": {"items": "ids"},
    "Interactions": {"likes": "events"},
    "Mixture": {"members": "rankers"},
}
RENAMED_LAYERS = {"ask": "qkv", "answer": "out_proj", "think": "feed_forward"}


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredWeighting(Weighting):
    """For a model that kept no events: each pair has the entry that it was fitted with."""

    entries: CSR

    def column(self, history: History, name: str) -> Array | None:
        given = history.column(name)
        if name != ("rating" if self.ratings else "time" if self.ordered else "weight"):
            return given
        found = self.entries.find(history.log.user[history.positions], history.items)
        given = np.full(len(found), np.nan, np.float32) if given is None else given
        given[found >= 0] = self.entries.values[found[found >= 0]]
        return given


def read_content(saved_format: int, arrays: Path, tree: Any) -> dict[str, Any]:
    """The fields of a `Recommender`, whichever format they were saved in."""
    reader = Reader(arrays, constructed if saved_format == FORMAT else _by_class_name)
    content: dict[str, Any] = reader.decode(tree)
    return content if saved_format == FORMAT else _with_history(content)


def _by_class_name(name: str, fields: dict[str, Any]) -> Any:
    """An audience and the rankers stay dicts, until `_with_history` brings them together."""
    renamed = RENAMED_FIELDS.get(name, {})
    fields = {renamed.get(field, field): value for field, value in fields.items()}
    if name == "SavedSequence":
        fields["weights"] = with_renamed_layers(fields["weights"])
    if name in ("Audience", "Ranker"):
        return fields
    tag = "csr" if name == "Rows" else re.sub(r"(?<=.)(?=[A-Z])", "-", name).lower()
    return constructed(tag, fields)


def with_renamed_layers(weights: dict[str, Any]) -> dict[str, Any]:
    """A network's weights under today's names."""

    def renamed(name: str) -> str:
        pattern = r"(\bblocks\.\d+\.)(ask|answer|think)\b"
        return re.sub(pattern, lambda found: found[1] + RENAMED_LAYERS[found[2]], name)

    return {
        renamed(name): with_renamed_layers(each) if isinstance(each, dict) else each
        for name, each in weights.items()
    }


def _with_history(content: dict[str, Any]) -> dict[str, Any]:
    validate_parts(content)  # before any kernel reads them
    audience, catalogue = content.pop("audience"), content.pop("catalogue", None)
    users, items, data = audience["users"], content["items"], content.get("data")
    views = list(zip(audience["weightings"], audience["views"], strict=True))
    if data is None:
        sides = views[0][1], audience["dislikes"]
        events, dislikes = (Events(each.row_numbers(), np.array(each.indices)) for each in sides)
        if views[0][0].ratings:  # its matrix holds the low ratings too
            events = events.select(sides[1].find(events.user, events.item) < 0)
        data = Interactions(users, items, events, dislikes, items, catalogue)
        validate_parts(data)
        weightings = [_stored(*each) for each in views]
        content["can_update"] = _is_whole(content["settings"], views)
    else:
        weightings = [_as_fitted(weighting, view, data) for weighting, view in views]
        data = _with_row_order(data, any(each.ordered for each in weightings))
    return content | {
        "users": users,
        "data": replace(data, catalogue=catalogue),
        "history": data.histories(users, items),
        "ranker": _ranker(content["ranker"], weightings),
        "state": with_renamed_layers(content.get("state", {})),
    }


def _with_row_order(data: Interactions, is_read_in_order: bool) -> Interactions:
    """Ties in time fell in the order of the rows, where they now make a basket."""
    events, dislikes = data.events, data.dislikes
    if not is_read_in_order or events.time is None:
        return data
    steps = np.arange(len(events), dtype=np.float64)
    return replace(
        data,
        events=replace(events, step=steps),
        dislikes=replace(dislikes, step=np.full(len(dislikes), -1.0)),
    )


def _stored(weighting: Weighting, view: CSR) -> Weighting:
    top_rating = float(view.values.max()) if weighting.ratings else 0.0
    changes: dict[str, Any] = {"half_life": None, "top_rating": top_rating}
    return StoredWeighting(**vars(weighting) | changes, entries=view)


def _as_fitted(weighting: Weighting, view: CSR, data: Interactions) -> Weighting:
    """Ages counted back from the very last event."""
    if weighting.ratings:
        return replace(weighting, top_rating=float(view.values.max()))
    return replace(
        weighting, now=0.0 if data.events.time is None else float(data.events.time.max())
    )


def _is_whole(settings: dict[str, Any], views: list[tuple[Weighting, CSR]]) -> bool:
    """Whether the pairs are all that the fit saw."""
    every = [settings, *(member["settings"] for member in settings.get("members", ()))]
    return not (
        any(w.half_life or w.counts_repeats or w.ratings for w, _ in views)
        or (views[0][1].values != 1).any()
        or any(each.get("trend") or each.get("days") for each in every)
    )


def _ranker(fields: dict[str, Any], weightings: list[Weighting]) -> Ranker:
    """The first weighting is the model's own, and the rest are its members'."""
    scorer, trend = fields["scorer"], fields.get("trend")
    if scorer.members:
        members = zip(scorer.members, weightings[1:], strict=True)
        scorer = replace(scorer, rankers=tuple(_ranker(each, [own]) for each, own in members))
    scales = None if trend is None else Scales(trend, trend)
    return Ranker(scorer, weightings[0], fields["popularity"], scales)
