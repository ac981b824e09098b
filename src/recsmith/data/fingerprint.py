"""Digests of a log, by which a saved comparison or an interrupted job knows its data."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from xxhash import xxh3_128

from recsmith.arrays import Array
from recsmith.data.history import Events
from recsmith.data.interactions import Interactions
from recsmith.data.split import Split
from recsmith.runtime.files import file_stamp


def fingerprint(data: Interactions) -> str:
    """Of the IDs, the events and the features. `results.json` keeps it.

    The order of the rows counts only where nothing else orders the events.
    """
    return _digest(data, _in_any_order if data.has_order else _in_order)


def has_fingerprint(data: Interactions, saved: str) -> bool:
    """Results from before 0.3 have that of the rows in their order, whatever the log."""
    return saved == fingerprint(data) or saved == _digest(data, _in_order)


def _digest(data: Interactions, summed_up: Callable[[Events], list[Array | None]]) -> str:
    digest = xxh3_128()
    events = [*summed_up(data.events), *summed_up(data.dislikes)]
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
            digest.update(bytes([data.by_prefix]))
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


def _in_order(events: Events) -> list[Array | None]:
    return [events.user, events.item, events.time, events.weight, events.rating]


def _in_any_order(events: Events) -> list[Array | None]:
    """Which columns there are, and the sum of a hash of each row."""
    columns, rows = list(vars(events).values()), np.zeros(len(events), np.uint64)
    for column in columns:
        if column is not None:
            rows = pd.util.hash_array(rows ^ column.astype(np.float64).view(np.uint64))
    return [np.array([column is None for column in columns]), rows.sum(keepdims=True)]
