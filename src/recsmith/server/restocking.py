"""Taking over a save that changes only the items table or the rules, without loading it whole."""

from dataclasses import fields
from pathlib import Path

import pyarrow as pa
from xxhash import xxh3_64_hexdigest

from recsmith.recommender import Recommender
from recsmith.store.changes import read_changes
from recsmith.store.folder import MANIFEST
from recsmith.store.validation import validate

CHANGEABLE = ("data", "new_items", "rule_arrays")


def restocked(model: Recommender, folder: Path) -> tuple[Recommender, str] | None:
    """The model in `folder` and its version, or None if it has to be loaded in the usual way."""
    earlier = {each.name: getattr(model, each.name) for each in fields(model)}
    del earlier["lineage"]
    try:
        manifest = (folder / MANIFEST).read_bytes()
        validate(changed := Recommender(**read_changes(folder, manifest, earlier, CHANGEABLE)))
    except (OSError, ValueError, LookupError, TypeError, AttributeError, pa.ArrowException):
        return None  # loading it will name any fault
    return changed, xxh3_64_hexdigest(manifest)
