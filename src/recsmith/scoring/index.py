"""A shortlist of items with a large inner product, from an inverted file of faiss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsmith.arrays import Array, Floats, Indices, Mask
from recsmith.runtime.extras import has_extra
from recsmith.runtime.threads import thread_count

ITEMS_PER_LIST, TRAINING_ITEMS_PER_LIST = 500, 48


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
    def of(vectors: Floats, wanted: float) -> "Index":
        import faiss

        faiss.omp_set_num_threads(thread_count())
        lists = max(1, min(len(vectors) // ITEMS_PER_LIST, 4 * int(len(vectors) ** 0.5)))
        index: Any = faiss.index_factory(
            vectors.shape[1], f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT
        )
        index.cp.max_points_per_centroid, index.cp.min_points_per_centroid = (
            TRAINING_ITEMS_PER_LIST,
            1,
        )
        index.train(vectors)
        index.add(vectors)
        return Index(faiss.serialize_index(index), len(vectors), wanted)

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
        faiss.omp_set_num_threads(thread_count() if len(queries) > 1 else 1)
        return np.asarray(self._index.search(queries, length, params=options)[1], np.int32)

    @cached_property
    def _index(self) -> Any:
        import faiss

        # Its lists stay in the mapped file, which workers share.
        return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(self.code), self.code.size))
