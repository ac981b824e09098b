"""`inverse.Algebra` and the Gram matrix in PyTorch, for a GPU."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from recsmith.arrays import Array, Floats
from recsmith.kernels.csr import CSR
from recsmith.kernels.jit import Pool

PAIRS_AT_ONCE = 1 << 25
WORKING_BYTES = 64 * PAIRS_AT_ONCE
COPY_BYTES = 1 << 25


class DeviceAlgebra:
    block = 1024
    band = 2048

    def __init__(self, device: str, pool: Pool) -> None:
        self.device, self.pool = torch.device(device), pool

    def lower_gram(self, x: CSR, precision: type[np.floating]) -> Tensor:
        """Adds up the pairs of each user's items: far less work than a product of dense blocks."""
        items, values = self._tensor(x.indices).long(), self._tensor(x.values.astype(precision))
        gram = values.new_zeros(x.width * x.width)
        # An entry pairs with itself and those before it in its row.
        first = self._tensor(x.indptr[:-1]).repeat_interleave(self._tensor(x.lengths))
        partners = torch.arange(len(items), device=self.device) - first + 1
        ends, binary = partners.cumsum(0), bool((values == 1).all())
        shift = first - (ends - partners)
        marks = torch.arange(0, int(ends[-1]), PAIRS_AT_ONCE, device=self.device)
        cuts = torch.searchsorted(ends, marks, right=True).tolist()
        for start, stop in zip(cuts, [*cuts[1:], len(items)], strict=True):
            if start == stop:
                continue
            entry = torch.repeat_interleave(partners[start:stop]) + start
            other = shift[entry] + torch.arange(
                int(ends[stop - 1]) - len(entry), int(ends[stop - 1]), device=self.device
            )
            places = items[other].add_(items[entry], alpha=x.width)
            if binary:  # sums of ones do not depend on their order, so the faster way is exact
                gram.index_add_(0, places, gram.new_ones(1).expand(len(places)))
            else:
                gram.index_put_((places,), values[entry] * values[other], accumulate=True)
        return gram.view(x.width, x.width)

    def invert_factor(self, pivot: Tensor) -> bool:
        """A failure turns into NaN, which is found at the end, so nothing waits for the device."""
        factor, failed = torch.linalg.cholesky_ex(pivot.tril() + pivot.tril(-1).T)
        identity = torch.eye(len(pivot), dtype=pivot.dtype, device=self.device)
        inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
        pivot.copy_(inverse.masked_fill_(failed != 0, torch.nan))
        return True

    def multiply(self, factor: Tensor, panel: Tensor, transposed: bool) -> None:
        panel.copy_((factor.T if transposed else factor) @ panel)

    def subtract(self, out: Tensor, first: Tensor, second: Tensor) -> None:
        out.addmm_(first.T, second, alpha=-1)

    def square(self, factor: Tensor) -> None:
        factor.copy_(-factor.T @ factor)

    def diagonal(self, matrix: Tensor, plus: Array | None = None) -> Array:
        if plus is not None:
            matrix.diagonal().add_(self._tensor(plus).to(matrix.dtype))
        return matrix.diagonal().cpu().numpy().copy()

    def mirror(self, matrix: Tensor, rows: Array, columns: Array) -> None:
        for start in range(0, len(matrix), self.band):
            band = slice(start, start + self.band)
            matrix[:start, band] = matrix[band, :start].T
            matrix[band, band] = matrix[band, band].tril() + matrix[band, band].tril(-1).T
        matrix *= self._tensor(rows).to(matrix.dtype)[:, None]
        matrix *= self._tensor(columns).to(matrix.dtype)

    def require_room(self, size: float, job: str, advice: str) -> None:
        if size > (free := self.available_bytes()):
            raise torch.OutOfMemoryError(f"it needs {size / 1e9:,.1f} GB of {free / 1e9:,.1f} free")

    def available_bytes(self) -> float:
        """For the matrix, beside the room that the work on it takes."""
        if self.device.type != "cuda":
            return np.inf
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return max(0, torch.cuda.mem_get_info(self.device)[0] + cached - WORKING_BYTES)

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def to_host(matrix: Tensor, pool: Pool) -> Floats:
    """A copy in float32. Threads share it, since most of its time goes to touching new pages."""
    host = np.empty(matrix.shape, np.float32)

    def copy(start: int, stop: int) -> None:
        torch.from_numpy(host[start:stop]).copy_(matrix[start:stop])

    pool.map(copy, len(host), max(1, COPY_BYTES // host[0].nbytes))
    return host


@contextmanager
def full_precision() -> Iterator[None]:
    """TF32, which a caller may have switched on, would leave an inverse two good digits."""
    usual = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "ieee"
    try:
        yield
    finally:
        torch.backends.cuda.matmul.fp32_precision = usual
