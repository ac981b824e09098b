"""The fast path for delimited text that holds only plain numbers where it matters."""

from collections.abc import Collection, Sequence

import numpy as np
import pyarrow as pa

from recsmith.kernels.numerals import NEWLINE, parse_lines
from recsmith.runtime.threads import in_blocks

BLOCK_BYTES = 1 << 21
LONGEST_LINE = 1 << 12


def numeric_table(
    body: pa.Buffer,
    delimiter: str,
    names: Sequence[str],
    wanted: Sequence[str],
    numeric: Collection[str],
) -> pa.Table | None:
    """The wanted columns: floats for those in `numeric`, and integers for the rest. None if the
    text is too short to gain anything, or has a cell or a line of any other kind.
    """
    text = np.frombuffer(body, np.uint8)
    if len(text) < BLOCK_BYTES:
        return None
    cuts = [
        at + int((text[at : at + LONGEST_LINE] == NEWLINE).argmax()) + 1
        for at in range(BLOCK_BYTES, len(text) - LONGEST_LINE, BLOCK_BYTES)
    ]
    blocks = np.split(text, cuts)
    blocks[-1] = np.frombuffer(blocks[-1].tobytes().rstrip(b"\r\n") + b"\n", np.uint8)
    if any(block[-1] != NEWLINE for block in blocks):
        return None
    id_names, number_names = (
        [n for n in wanted if (n in numeric) == kind] for kind in (False, True)
    )
    slots = [
        np.array([some.index(n) if n in some else -1 for n in names], np.int32)
        for some in (id_names, number_names)
    ]
    starts = np.cumsum(
        [0, *in_blocks(lambda at, _: np.count_nonzero(blocks[at] == NEWLINE), len(blocks), 1)]
    )
    ids = np.empty((len(id_names), starts[-1]), np.int32)
    numbers = np.empty((len(number_names), starts[-1]))

    def parse(at: int, _: int) -> bool:
        block = blocks[at].view()
        block.flags.writeable = False  # one type of array, so one compilation
        return parse_lines(block, ord(delimiter), slots[0], slots[1], ids, numbers, int(starts[at]))

    if not all(in_blocks(parse, len(blocks), 1)):
        return None
    return pa.table([*ids, *numbers], names=[*id_names, *number_names])
