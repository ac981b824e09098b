"""The step of implicit alternating least squares, by preconditioned conjugate gradients.

For a row with weights x over the other side's vectors V, it solves

    (V' diag(x) V + unobserved V'V + ridge I) u = V' x

V must be rotated so that V'V is the diagonal `spectrum`. That makes the term over all pairs cost
one product a factor, and gives the preconditioner.
"""

from typing import NamedTuple

import numpy as np

from recsmith.arrays import Floats, Real
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool, simd_kernel

EXACT_STEPS = 60
TOLERANCE = 1e-4


class Penalty(NamedTuple):
    """ridge = l2 (sum of x + unobserved * len(V)) ^ scaling, after Rendle et al. 2022."""

    unobserved: float
    l2: float
    scaling: float


def improve_rows(
    x: CSR,
    others: Floats,
    spectrum: Floats,
    penalty: Penalty,
    vectors: Floats,
    steps: int,
    pool: Pool,
) -> None:
    """Take `steps` steps from `vectors` towards the solutions, in place."""
    pool.map(
        lambda a, b: _descend(x, others, spectrum, penalty, vectors, steps, a, b), x.n_rows, 1024
    )


def solved_rows(x: CSR, others: Floats, spectrum: Floats, penalty: Penalty, pool: Pool) -> Floats:
    vectors = np.zeros((x.n_rows, others.shape[1]), np.float32)
    improve_rows(x, others, spectrum, penalty, vectors, EXACT_STEPS, pool)
    return vectors


@simd_kernel
def _descend(
    x: CSR,
    others: Floats,
    spectrum: Floats,
    penalty: Penalty,
    vectors: Floats,
    steps: int,
    start: int,
    stop: int,
) -> None:
    size, zero = len(spectrum), np.float32(0)
    work = np.empty((5, size), np.float32)
    diagonal, inverse, residual, direction, image = work[0], work[1], work[2], work[3], work[4]
    for row in range(start, stop):
        vector, total = vectors[row], 0.0
        for entry in range(x.indptr[row], x.indptr[row + 1]):
            total += x.values[entry]
        ridge = np.float32(
            penalty.l2 * (total + penalty.unobserved * len(others)) ** penalty.scaling
        )
        unobserved, share = np.float32(penalty.unobserved), np.float32(total / len(others))
        for f in range(size):
            diagonal[f] = unobserved * spectrum[f] + ridge
            inverse[f] = np.float32(1) / (diagonal[f] + share * spectrum[f])
            image[f] = diagonal[f] * vector[f]
        _add_observed(x, row, others, vector, np.float32(1), image)
        energy = zero
        for f in range(size):
            residual[f] = -image[f]
            direction[f] = inverse[f] * residual[f]
            energy += direction[f] * residual[f]
        enough = energy * TOLERANCE**2 + 1e-30
        for _ in range(steps):
            if not energy > enough:
                break
            for f in range(size):
                image[f] = diagonal[f] * direction[f]
            _add_observed(x, row, others, direction, zero, image)
            curvature = zero
            for f in range(size):
                curvature += direction[f] * image[f]
            length, earlier, energy = energy / curvature, energy, zero
            for f in range(size):
                vector[f] += length * direction[f]
                residual[f] -= length * image[f]
                energy += inverse[f] * residual[f] * residual[f]
            for f in range(size):
                direction[f] = inverse[f] * residual[f] + energy / earlier * direction[f]


@simd_kernel
def _add_observed(
    x: CSR, row: int, others: Floats, vector: Floats, target: Real, out: Floats
) -> None:
    """out += V' diag(x) (V vector - target), four entries a pass."""
    last, zero = x.indptr[row + 1] - 1, np.float32(0)
    for at in range(x.indptr[row], last + 1, 4):
        a, b = np.uint32(x.indices[at]), np.uint32(x.indices[min(at + 1, last)])
        c, d = np.uint32(x.indices[min(at + 2, last)]), np.uint32(x.indices[min(at + 3, last)])
        p = q = r = s = zero
        for f in range(len(vector)):
            p += others[a, f] * vector[f]
            q += others[b, f] * vector[f]
            r += others[c, f] * vector[f]
            s += others[d, f] * vector[f]
        p = (p - target) * x.values[at]
        q = (q - target) * x.values[at + 1] if at + 1 <= last else zero
        r = (r - target) * x.values[at + 2] if at + 2 <= last else zero
        s = (s - target) * x.values[at + 3] if at + 3 <= last else zero
        for f in range(len(vector)):
            out[f] += p * others[a, f] + q * others[b, f] + r * others[c, f] + s * others[d, f]
