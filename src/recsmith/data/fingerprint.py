"""A digest of a log, by which a saved comparison or an interrupted search knows its data."""

import numpy as np
import pandas as pd
from xxhash import xxh3_128

from recsmith.data.interactions import Interactions


def fingerprint(data: Interactions) -> str:
    """Of the IDs, the events in their order, and the features."""
    digest = xxh3_128()
    events = [*vars(data.likes).values(), *vars(data.dislikes).values()]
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
