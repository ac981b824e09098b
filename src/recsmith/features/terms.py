"""Categories, tags and words: a sparse row of the terms that a cell holds."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Floats, Indices
from recsmith.data import tags
from recsmith.data.ids import Ids
from recsmith.io.cells import encode
from recsmith.kernels.csr import CSR

MAX_TERMS = 50_000
WORD_BREAK = r"[^\pL\pN\pM]+"
# These scripts put no space between words, so each character is a term.
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"


@dataclass(frozen=True, eq=False)
class Terms:
    """TF-IDF at unit length: (1 + log count) * (1 + log((1 + rows) / (1 + rows with the term))).

    A term in fewer than two rows relates nothing, and is left out like one that was never seen.
    """

    column: str
    kind: str
    vocabulary: Ids
    rarity: Floats

    @staticmethod
    def learn(cells: pa.ChunkedArray, column: str, kind: str) -> "Terms":
        terms, counts = counted(cells, kind)
        rows = counts.column_counts()
        kept = np.lexsort((terms.hashes, -rows))[:MAX_TERMS]
        kept = np.sort(kept[rows[kept] > 1])
        rarity = 1 + np.log((1 + len(cells)) / (1 + rows[kept]))
        return Terms(column, kind, terms.subset(kept), rarity.astype(np.float32))

    def encode(self, cells: pa.ChunkedArray) -> CSR:
        terms, counts = counted(cells, self.kind)
        known = self.vocabulary.locate(terms)[counts.indices]
        rows, values = counts.row_numbers()[known >= 0], 1 + np.log(counts.values[known >= 0])
        shape = len(cells), len(self.vocabulary)
        matrix = CSR.from_pairs(rows, known[known >= 0], shape, values)
        return matrix.scale_columns(self.rarity).at_unit_length()


def counted(cells: pa.ChunkedArray, kind: str) -> tuple[Ids, CSR]:
    """The distinct terms, and how often each row has each."""
    rows, terms = _split(cells, kind)
    terms = pc.utf8_lower(pc.utf8_trim_whitespace(terms))
    coded = encode(pa.chunked_array([pc.if_else(pc.equal(terms, ""), None, terms)]))
    ids, positions = Ids.of(coded.values)
    there = coded.codes >= 0
    shape = len(cells), len(ids)
    return ids, CSR.from_pairs(rows[there], positions[coded.codes[there]], shape, add=True)


def _split(cells: pa.ChunkedArray, kind: str) -> tuple[Indices, pa.Array]:
    values, rows = cells.combine_chunks(), np.arange(len(cells), dtype=np.int32)
    if is_list := tags.is_list(values):
        rows, values = tags.flattened(values)
    texts = pc.utf8_normalize(values.cast(pa.large_string()), "NFKC")
    if kind == "category" or (is_list and kind != "text"):
        return rows, texts
    if kind == "text":
        texts = pc.replace_substring_regex(texts, UNSPACED, r" \1 ")
    breaks = WORD_BREAK if kind == "text" else tags.SEPARATORS_WITH_COMMA
    parents, terms = tags.flattened(pc.split_pattern_regex(texts, breaks))
    return rows[parents], terms
