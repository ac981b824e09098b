"""A shortlist of items with a large inner product, from an inverted file of faiss."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Mask
from recsmith.runtime.extras import has_extra
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import openmp_threads

ITEMS_PER_LIST, TRAINING_ITEMS_PER_LIST = 500, 48
ITEMS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Index:
    """`code` is faiss's own form of it, over the first `items`, at one byte a number.

    A search reads the `probes` best lists. `recall` was measured with that many.
    """

    code: Array
    items: int
    wanted: float
    probes: int = 1
    recall: float = 0.0

    @staticmethod
    def of(vectors: Callable[[slice], Floats], items: int, wanted: float) -> "Index":
        """`vectors` gives those of a range of items, which are in random order."""
        import faiss

        faiss.omp_set_num_threads(openmp_threads())
        lists = max(1, min(items // ITEMS_PER_LIST, 4 * int(items**0.5)))
        sample = _padded(vectors(slice(lists * TRAINING_ITEMS_PER_LIST)))
        require_memory(3.0 * items * sample.shape[1], "The index", "pass --no-index")
        index: Any = faiss.index_factory(
            sample.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT
        )
        index.cp.min_points_per_centroid = 1  # or it warns on a small catalogue
        index.train(sample)
        for start in range(0, items, ITEMS_AT_ONCE):
            index.add(_padded(vectors(slice(start, start + ITEMS_AT_ONCE))))
        return Index(faiss.serialize_index(index), items, wanted)

    @cached_property
    def usable(self) -> bool:
        """Where faiss is not installed, the model searches exactly."""
        return has_extra("index")

    @property
    def lists(self) -> int:
        return int(self._index.nlist)

    def shortlists(self, queries: Floats, length: int, allowed: Mask) -> Indices:
        """Padded with -1. A filter is applied within the search, which reads more lists for it."""
        import faiss

        options: Any = faiss.SearchParametersIVF()
        options.nprobe = self.probes
        if len(allowed):
            bits = np.packbits(allowed, bitorder="little")
            options.sel = selector = faiss.IDSelectorBitmap(bits)  # noqa: F841  # must outlive the search
            share = max(int(np.count_nonzero(allowed)), 1) / len(allowed)
            options.nprobe = min(self.lists, int(self.probes / share) + 1)
        faiss.omp_set_num_threads(openmp_threads() if len(queries) > 1 else 1)
        return np.asarray(self._index.search(_padded(queries), length, params=options)[1], np.int32)

    @cached_property
    def _index(self) -> Any:
        import faiss

        # Its lists stay in the mapped file, which workers share.
        return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(self.code), self.code.size))


def _padded(vectors: Floats) -> Floats:
    """faiss vectorises only multiples of 8 dimensions."""
    padded = np.zeros((len(vectors), -(-vectors.shape[1] // 8) * 8), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    return padded
