"""Digests of a log, by which a saved comparison or an interrupted job knows its data."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from xxhash import xxh3_128

from recsmith.data.history import Events
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.runtime.files import file_stamp


def fingerprint(data: Interactions) -> str:
    """Of the IDs, the events in their order, and the features. `results.json` keeps it."""
    digest = xxh3_128()
    events = [*_columns(data.events), *_columns(data.dislikes)]
    for array in (data.users.hashes, data.items.hashes, *events):
        digest.update(b"-" if array is None else np.ascontiguousarray(array).tobytes())
    for table in (data.catalogue, data.people):
        if table is not None and table.kinds:
            digest.update(repr([table.kinds, table.models]).encode() + table.ids.hashes.tobytes())
            for name in table.kinds:
                cells = table.attributes[name].combine_chunks()
                cells = cells.flatten() if hasattr(cells.type, "value_field") else cells
                digest.update(pd.util.hash_array(np.asarray(cells)).tobytes())
    return digest.hexdigest()


def checkpoint_key(*sources: Interactions | Split | None) -> str:
    """Of all that a job on this machine reads, which includes the files of images and encoders."""
    digest = xxh3_128()
    for data in sources:
        if isinstance(data, Split):
            digest.update(checkpoint_key(data.train, data.test, data.revealed).encode())
            digest.update(b"-" if data.only is None else data.only.hashes.tobytes())
        elif data is not None:
            digest.update(fingerprint(data).encode() + data.disliked_items.hashes.tobytes())
            for table in filter(None, (data.catalogue, data.people)):
                digest.update(repr([file_stamp(each) for each in table.models.values()]).encode())
                for name, kind in table.kinds.items():
                    cells = table.attributes[name]
                    if kind == "image":
                        digest.update(
                            repr([*map(file_stamp, cells.drop_null().to_pylist())]).encode()
                        )
                    elif hasattr(cells.type, "value_field"):
                        digest.update(np.asarray(pc.list_value_length(cells)).tobytes())
    return digest.hexdigest()


def _columns(events: Events) -> list[np.ndarray | None]:
    return [events.user, events.item, events.time, events.weight, events.rating]
