"""How much a row counts: by its weight or its type of event."""

import unicodedata
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from recsmith.arrays import Doubles, Floats, Mask
from recsmith.data.interactions import LARGEST_WEIGHT
from recsmith.errors import DataError, SettingError, suggest
from recsmith.io.cells import distinct_texts, encode, is_text
from recsmith.runtime.options import log


def checked_weights(weights: Doubles, column: pa.ChunkedArray, name: str, kept: Mask) -> Floats:
    """NaN marks an empty cell. A NaN that is written out is the trace of a fault, and refused."""
    if is_text(column):
        coded = encode(column)
        spelled = [str(text).strip().lower() == "nan" for text in coded.values.to_pylist()]
        written_nan = coded.spread(np.array(spelled, bool), False)
    else:
        written_nan = np.isnan(weights) & ~np.asarray(column.is_null())
    broken = kept & (written_nan | (np.abs(weights) > LARGEST_WEIGHT))
    if broken.any():
        row = int(broken.argmax())
        raise DataError(
            f"The weight {name!r} is {weights[row]:g} in row {row + 1:,}; weights must be "
            f"numbers up to {LARGEST_WEIGHT:g}, so correct or remove such rows."
        )
    return weights.astype(np.float32)


def event_weights(
    column: pa.ChunkedArray, name: str, given: Mapping[str, float] | str, expect_all: bool = True
) -> Floats:
    """The weight of every row's type, in any letter case; NaN for types without one."""
    weights = _parse_weights(given)
    coded = encode(column)
    types = distinct_texts(coded).str.casefold()
    if expect_all and (absent := [kind for kind in weights if kind not in set(types)]):
        problem = (
            f"No event in {name!r} has the type {absent[0]!r}; {suggest(absent[0], types[:20])}"
        )
        if len(absent) == len(weights):
            raise DataError(problem)
        log.warning("%s", problem)
    return coded.spread(types.map(weights).to_numpy(np.float32), np.nan)


def _parse_weights(given: Mapping[str, float] | str) -> dict[str, float]:
    try:
        pairs = (
            [p.split("=") for p in given.split(",")] if isinstance(given, str) else given.items()
        )
        weights = {
            unicodedata.normalize("NFKC", str(kind)).strip().casefold(): float(weight)
            for kind, weight in pairs
        }
    except (ValueError, TypeError, AttributeError):
        weights = {}
    if not weights or not all(0 <= weight <= LARGEST_WEIGHT for weight in weights.values()):
        raise SettingError(
            f"Cannot use the event weights {given!r}; write them as view=1,purchase=5."
        )
    return weights
