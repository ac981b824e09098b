"""A shortlist of items with a large inner product, from an inverted file of faiss."""

import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recsmith.arrays import Array, Floats, Indices
from recsmith.runtime.extras import has_extra
from recsmith.runtime.memory import require_memory
from recsmith.runtime.threads import openmp_threads
from recsmith.scoring.scorer import Request

ITEMS_PER_LIST, TRAINING_ITEMS_PER_LIST = 500, 48
LENGTH_POWER = 1.5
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
    def of(
        vectors: Callable[[Array], Floats], lengths: Floats, wanted: float, threads: int
    ) -> "Index":
        """`vectors` gives those of some items, and `lengths` has the length of each.

        Long vectors win most products, so they get most of the lists. Items are put in the nearest
        list, and lists are read by their product with the query.
        """
        import faiss

        faiss.omp_set_num_threads(openmp_threads(threads))
        items, chances = len(lengths), lengths.astype(np.float64) ** LENGTH_POWER + 1e-30
        lists = max(1, min(items // ITEMS_PER_LIST, 4 * int(items**0.5)))
        drawn = np.random.default_rng(0).choice(
            items, lists * TRAINING_ITEMS_PER_LIST, p=chances / chances.sum()
        )
        sample = _padded(vectors(drawn))
        require_memory(3.0 * items * sample.shape[1], "The index", "pass --no-index")
        centres = faiss.IndexFlatL2(sample.shape[1])
        index = faiss.IndexIVFScalarQuantizer(
            centres,
            sample.shape[1],
            lists,
            faiss.ScalarQuantizer.QT_8bit,
            faiss.METRIC_INNER_PRODUCT,
            False,  # code the vectors themselves, whose range is known, and not their residuals
        )
        index.cp.spherical = False
        index.train(sample)
        parts = np.array_split(np.arange(items), -(-items // ITEMS_AT_ONCE))
        # A byte has to span all the items. One beyond the sample's range would be scored too low.
        bounds = [(part.min(axis=0), part.max(axis=0)) for part in map(vectors, parts)]
        index.sq.train(_padded(np.concatenate(bounds)))
        for some in parts:
            index.add(_padded(vectors(some)))
        centres.metric_type = faiss.METRIC_INNER_PRODUCT
        return Index(faiss.serialize_index(index), items, wanted)

    @cached_property
    def usable(self) -> bool:
        """Where faiss cannot run, the model searches exactly."""
        return has_extra("index") and not clashes_with_torch()

    @property
    def lists(self) -> int:
        return int(self._index.nlist)

    def shortlists(
        self, queries: Floats, length: int, request: Request
    ) -> Iterator[tuple[int, Indices]]:
        """Each row with `length` items that pass its filters. It reads more lists until it has."""
        blocked, allowed = request.blocked, request.allowed
        # Rows are searched by size, or one long history would slow all the rest.
        sizes = 2 ** np.ceil(np.log2(length + blocked.lengths)).astype(int)
        share = max(int(np.count_nonzero(allowed)), 1) / len(allowed) if len(allowed) else 1
        for size in np.unique(sizes).tolist():
            rows, probes = np.flatnonzero(sizes == size), math.ceil(self.probes / share)
            while len(rows):
                found = self._search(queries[rows], size, min(probes, self.lists), request)
                closed = blocked.find(np.repeat(rows, size), found.ravel()).reshape(found.shape)
                usable = (found >= 0) & (closed < 0)
                full = (usable.sum(axis=1) >= length) | (probes >= self.lists)
                for at in np.flatnonzero(full):
                    yield rows[at], found[at][usable[at]][:length]
                rows, probes = rows[~full], 4 * probes

    def _search(self, queries: Floats, length: int, probes: int, request: Request) -> Indices:
        import faiss

        allowed, threads = request.allowed, request.executor.threads
        bits = np.packbits(allowed, bitorder="little")
        selector = faiss.IDSelectorBitmap(bits) if len(allowed) else None
        options = faiss.SearchParametersIVF(nprobe=probes, sel=selector)
        faiss.omp_set_num_threads(openmp_threads(threads) if len(queries) > 1 else 1)
        return np.asarray(self._index.search(_padded(queries), length, params=options)[1], np.int32)

    @cached_property
    def _index(self) -> Any:
        import faiss

        # Its lists stay in the mapped file, which workers share.
        return faiss.read_index(faiss.ZeroCopyIOReader(faiss.swig_ptr(self.code), self.code.size))


def clashes_with_torch() -> bool:
    """On macOS each brings its own OpenMP library, and two of those abort the process."""
    return sys.platform == "darwin" and sys.modules.get("torch") is not None


def _padded(vectors: Floats) -> Floats:
    """faiss vectorises only multiples of 8 dimensions."""
    padded = np.zeros((len(vectors), -(-vectors.shape[1] // 8) * 8), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    return padded
