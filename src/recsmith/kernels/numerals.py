"""Delimited lines whose wanted cells are all plain numbers, as in most large logs.

Parsing them straight from the bytes takes less than half the time of a general CSV reader. On
anything else the kernel gives up, and the general reader has the last word.
"""

import numpy as np

from recsmith.arrays import Array, Doubles, Indices
from recsmith.kernels.jit import kernel

ZERO, NINE, POINT, QUOTE, RETURN, NEWLINE = b'09."\r\n'
MAX_ID_DIGITS, MAX_EXACT_DIGITS = 9, 15


@kernel
def parse_lines(
    text: Array,
    delimiter: int,
    id_slots: Indices,
    number_slots: Indices,
    ids: Indices,
    numbers: Doubles,
    row: int,
) -> bool:
    """Fill `ids` and `numbers`, a column of the file to a row of theirs, from place `row` on.

    Slots give each column's row there, or -1. `text` must end in a newline. An ID is a whole
    number without leading zeros, so that it can be spelled out again exactly.
    """
    at, one, last = np.uint64(0), np.uint64(1), len(id_slots) - 1
    while at < len(text):
        for column in range(last + 1):
            start, value, scale = at, 0, 1.0
            while ZERO <= text[at] <= NINE:
                value = 10 * value + int(text[at]) - ZERO
                at += one
            if id_slots[column] >= 0:
                if not 0 < at - start <= MAX_ID_DIGITS or (text[start] == ZERO and at - start > 1):
                    return False
                ids[id_slots[column], row] = value
            elif number_slots[column] >= 0:
                if text[at] == POINT and at > start:
                    at += one
                    while ZERO <= text[at] <= NINE:
                        value, scale = 10 * value + int(text[at]) - ZERO, 10 * scale
                        at += one
                if not 0 < at - start <= MAX_EXACT_DIGITS:
                    return False
                numbers[number_slots[column], row] = value / scale
            else:
                while (
                    text[at] != delimiter
                    and text[at] != NEWLINE
                    and text[at] != QUOTE
                    and text[at] != RETURN
                ):
                    at += one
            if column == last and text[at] == RETURN:
                at += one
            if text[at] != (NEWLINE if column == last else delimiter):
                return False
            at += one
        row += 1
    return True
