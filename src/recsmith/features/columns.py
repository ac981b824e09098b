"""The encoders of one feature column: terms, numbers or vectors."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Doubles, Floats, Indices, Mask, at_unit_length
from recsmith.data.ids import Ids
from recsmith.data.report import ColumnFormat
from recsmith.errors import DataError
from recsmith.features.pretrained import embedded
from recsmith.io import tags
from recsmith.io.cells import encode, is_text, read_numbers
from recsmith.io.times import read_times
from recsmith.kernels.csr import CSR
from recsmith.runtime.options import Run

MAX_TERMS = 50_000
WORD_BREAK = r"[^\pL\pN\pM]+"
# These scripts put no space between words, so each character is a term.
UNSPACED = r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}])"
KNOTS = 9


@dataclass(frozen=True, eq=False)
class Terms:
    """Encodes categories, tags or words as TF-IDF at unit length.

        (1 + log count) * (1 + log((1 + rows) / (1 + rows with the term)))

    A term in fewer than two rows relates nothing, and is left out like one that was never seen.
    """

    column: str
    kind: str
    vocabulary: Ids
    rarity: Floats

    @staticmethod
    def learn(cells: pa.ChunkedArray, column: str, kind: str) -> "Terms":
        terms, counts = term_counts(cells, kind)
        rows = counts.column_counts()
        kept = np.lexsort((terms.hashes, -rows))[:MAX_TERMS]
        kept = np.sort(kept[rows[kept] > 1])
        rarity = 1 + np.log((1 + len(cells)) / (1 + rows[kept]))
        return Terms(column, kind, terms.subset(kept), rarity.astype(np.float32))

    def encode(self, cells: pa.ChunkedArray) -> CSR:
        terms, counts = term_counts(cells, self.kind)
        known = self.vocabulary.locate(terms)[counts.indices]
        rows, values = counts.row_numbers()[known >= 0], 1 + np.log(counts.values[known >= 0])
        shape = len(cells), len(self.vocabulary)
        matrix = CSR.from_pairs(rows, known[known >= 0], shape, values)
        return matrix.scale_columns(self.rarity).at_unit_length()


def term_counts(cells: pa.ChunkedArray, kind: str) -> tuple[Ids, CSR]:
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


@dataclass(frozen=True, eq=False)
class Numbers:
    """Encodes a number by its place among the column's quantiles, which ignores outliers and units.

    A value is split between the two knots around it, and a missing value gives an empty row.
    """

    column: str
    knots: Doubles
    dated: bool = False  # later rows may bring their dates as text
    decimal: str | None = None  # for later rows that do not show their mark

    @staticmethod
    def learn(cells: pa.ChunkedArray, column: str) -> "Numbers":
        dated = pa.types.is_temporal(cells.type)
        form: ColumnFormat = {}
        values = _numbers(cells, column, dated, form)
        values = values[np.isfinite(values)]
        knots = np.quantile(values, np.linspace(0, 1, KNOTS)) if len(values) else np.zeros(1)
        return Numbers(
            column, np.unique(knots), dated, form.get("decimal") if is_text(cells) else None
        )

    def encode(self, cells: pa.ChunkedArray) -> CSR:
        form: ColumnFormat = {"decimal": self.decimal} if self.decimal else {}
        values, places = _numbers(cells, self.column, self.dated, form), np.arange(len(self.knots))
        place = np.where(np.isfinite(values), np.interp(values, self.knots, places), -1)
        shares = np.maximum(0, 1 - np.abs(place[:, None] - places))
        return CSR.from_dense(shares.astype(np.float32)).at_unit_length()


def _numbers(cells: pa.ChunkedArray, column: str, dated: bool, form: ColumnFormat) -> Doubles:
    read = read_times if dated else read_numbers
    return read(cells, column, None, form=form)


@dataclass(frozen=True, eq=False)
class Vectors:
    """Encodes given or pretrained vectors: centred, at unit length, and zeros where missing."""

    column: str
    kind: str
    model: str | None
    mean: Floats

    @staticmethod
    def learn(
        cells: pa.ChunkedArray, column: str, kind: str, model: str | None, run: Run
    ) -> "Vectors":
        _, vectors = _vectors(cells, column, kind, model, run)
        return Vectors(column, kind, model, vectors.sum(axis=0) / max(len(vectors), 1))

    def encode(self, cells: pa.ChunkedArray, run: Run) -> Floats:
        there, vectors = _vectors(cells, self.column, self.kind, self.model, run)
        encoded = np.zeros((len(cells), len(self.mean)), np.float32)
        if len(vectors) and len(self.mean):
            if vectors.shape[1] != len(self.mean):
                raise _uneven(self.column, len(self.mean), vectors.shape[1])
            encoded[there] = at_unit_length(vectors - self.mean)
        return encoded


def _vectors(
    cells: pa.ChunkedArray, column: str, kind: str, model: str | None, run: Run
) -> tuple[Mask, Floats]:
    """Which cells are filled, and their vectors."""
    there, filled = np.asarray(cells.is_valid()), cells.drop_null().combine_chunks()
    if len(filled) == 0:
        return there, np.zeros((0, 0), np.float32)
    if model is not None:
        return there, embedded(filled.cast(pa.large_string()).to_pylist(), kind, model, run)
    try:
        if not hasattr(filled.type, "value_field"):
            bare = pc.utf8_trim(filled.cast(pa.large_string()), "[] \t\r\n")
            filled = pc.split_pattern_regex(bare, r"[\s,]+")
        values = np.asarray(filled.flatten().cast(pa.float32(), safe=False))
    except pa.ArrowException as error:
        raise DataError(f"The column {column!r} does not hold vectors ({error}).") from error
    lengths = np.asarray(pc.list_value_length(filled))
    if lengths[lengths > 0].min(initial=lengths.max()) != lengths.max():
        raise _uneven(column, lengths[lengths > 0].min(), lengths.max())
    if not np.isfinite(values).all():
        raise DataError(
            f"Some vectors in {column!r} hold NaN or infinity; leave those cells empty."
        )
    there = there.copy()
    there[there] = lengths > 0
    return there, values.reshape(np.count_nonzero(lengths), lengths.max())


def _uneven(column: str, one: int, other: int) -> DataError:
    return DataError(
        f"The vectors in {column!r} have {one} and {other} numbers; give all one length."
    )
