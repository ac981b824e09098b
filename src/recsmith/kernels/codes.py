"""Coding whole numbers by table look-up."""

import numpy as np

from recsmith.arrays import Array, Indices
from recsmith.kernels.jit import kernel

ZERO = ord("0")
MOST_DIGITS = 9


@kernel
def parse_digits(offsets: Indices, characters: Array, out: Indices) -> bool:
    """Parse texts such as "42", and "" as -1. False for any other, "007" included."""
    for row in range(len(out)):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        number, valid = 0, stop - start <= MOST_DIGITS
        for at in range(start, stop):
            digit = np.uint8(characters[at] - ZERO)
            valid &= digit <= 9
            number = 10 * number + int(digit)
        if not valid or (stop - start > 1 and characters[start] == ZERO):
            return False
        out[row] = number if stop > start else -1
    return True


def code_integers(numbers: Indices, top: int) -> Indices:
    """Replace numbers from 0 to `top` by codes, in place, and return the number of each code."""
    table = np.zeros(top + 2, np.int32)
    distinct = np.empty(min(top + 1, len(numbers)), np.int32)
    return distinct[: _code(numbers, table, distinct)]


@kernel
def _code(numbers: Indices, table: Indices, distinct: Indices) -> int:
    size = 0
    for row in range(len(numbers)):
        slot = np.uint32(numbers[row] + 1)
        if table[slot] == 0 and slot != 0:
            distinct[size] = numbers[row]
            size += 1
            table[slot] = size
        numbers[row] = table[slot] - 1
    return size
