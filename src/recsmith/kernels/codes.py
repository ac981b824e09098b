"""Passes over a column of codes."""

from recsmith.arrays import Indices, Mask
from recsmith.kernels.jit import kernel


@kernel
def mark(positions: Indices, marks: Mask) -> None:
    """marks[positions] = True, without NumPy's 64-bit copy of the positions."""
    for at in range(len(positions)):
        marks[positions[at]] = True


@kernel
def look_up(codes: Indices, table: Indices) -> None:
    """codes = table[codes], in place."""
    for at in range(len(codes)):
        codes[at] = table[codes[at]]
