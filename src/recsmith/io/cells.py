"""The cells of a column as IDs, labels or numbers, in the ways that people write them."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Array, Doubles, Indices, Mask
from recsmith.data.ids import Ids, id_text
from recsmith.data.report import ColumnFormat
from recsmith.errors import DataError
from recsmith.kernels.codes import look_up, mark

ZERO_DECIMALS = r"^(-?(?:0|[1-9]\d*))[.,]00?$"

GAP_MARKS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?"]
MAX_UNREADABLE = 0.05
SAMPLE_SIZE, PROBED_ROWS = 50_000, 64


@dataclass(frozen=True)
class Coded:
    """`codes` index into `values`; a gap has the code -1, and unused values may be null."""

    values: pa.Array
    codes: Indices

    def spread(self, per_value: Array, gap: object) -> Array:
        """One result for each distinct value, as one for each row."""
        return np.append(per_value, np.array(gap, per_value.dtype))[self.codes]


def encode(column: pa.ChunkedArray) -> Coded:
    if pa.types.is_nested(column.type):
        raise DataError(
            f"A column holds {column.type!s:.80}, and not single values; flatten it, or "
            "choose another."
        )
    if not pa.types.is_dictionary(column.type):
        if coded := _encode_small_integers(column):
            return coded
        if isinstance(column.type, pa.BaseExtensionType):  # such as UUID
            column = pa.chunked_array([_id_texts(column)])
        elif column.type in (pa.null(), pa.string_view()):
            column = column.cast(pa.large_string())
        column = column.dictionary_encode()
    else:
        index = pa.dictionary(pa.int32(), _without_views(column.type.value_type))
        column = column.cast(index).unify_dictionaries()
    if column.num_chunks == 0:
        return Coded(pa.array([], column.type.value_type), np.empty(0, np.int32))
    codes = np.concatenate([chunk.indices.fill_null(-1) for chunk in column.chunks])
    return Coded(column.chunk(0).dictionary, codes)


def encode_ids(
    column: pa.ChunkedArray, name: str, typed: bool, form: ColumnFormat | None = None
) -> tuple[Ids, Indices]:
    """The IDs of a column, and the position of every row's ID, or -1 for a gap."""
    coded, cleaned = _cleaned(column, name, typed, {} if form is None else form)
    ids, positions = Ids.of(cleaned.dictionary)
    look_up(coded.codes, np.append(np.append(positions, -1)[_codes(cleaned)], -1).astype(np.int32))
    return ids, coded.codes


def encode_labels(column: pa.ChunkedArray, name: str, typed: bool, form: ColumnFormat) -> Coded:
    """As `encode_ids`, for IDs that nobody will look up, and that so need no hashes."""
    coded, cleaned = _cleaned(column, name, typed, form)
    look_up(coded.codes, np.append(_codes(cleaned), np.int32(-1)))
    return Coded(cleaned.dictionary, coded.codes)


def _cleaned(
    column: pa.ChunkedArray, name: str, typed: bool, form: ColumnFormat
) -> tuple[Coded, pa.DictionaryArray]:
    """The column's codes, and the ID that each stands for."""
    coded = encode(column)
    values = _typed_ids(coded.values, name) if typed else _written_ids(coded.values, name, form)
    if typed:
        form.update(id_format(values))
    is_plain_text = column.type in (pa.string(), pa.large_string())
    is_same = is_plain_text and values.equals(coded.values.cast(values.type))
    if not (is_same or pa.types.is_integer(column.type)):
        return coded, values.dictionary_encode()
    is_valid = np.asarray(values.is_valid())  # cleaning has merged none of these
    codes = pa.array(np.cumsum(is_valid, dtype=np.int32) - 1, mask=~is_valid)
    return coded, pa.DictionaryArray.from_arrays(codes, values.drop_null(), safe=False)


def _codes(values: pa.DictionaryArray) -> Indices:
    return np.asarray(values.indices.fill_null(-1))


def id_format(ids: pa.Array) -> ColumnFormat:
    """How to read a text file that is to name these IDs."""
    if pa.types.is_integer(ids.type) or pc.all(pc.ascii_is_alnum(ids)).as_py():
        return {}
    return {"verbatim": True} if _any_matches(ids, ZERO_DECIMALS) else {}


def as_text(values: pa.Array) -> pa.Array:
    """Decimals and bytes are spelled as they are in IDs."""
    if not pa.types.is_decimal(values.type):
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.large_string())
    return _id_texts(values)


def tidy_text(column: pa.ChunkedArray) -> pa.Array:
    """The column as trimmed text, with nulls for blanks."""
    coded = encode(column)
    texts = _blank_as_gap(pc.utf8_trim_whitespace(as_text(coded.values)))
    return texts.take(pa.array(coded.codes, mask=coded.codes < 0))


def _id_texts(values: pa.Array | pa.ChunkedArray) -> pa.Array:
    texts = [None if value is None else id_text(value) for value in values.to_pylist()]
    return pa.array(texts, pa.large_string())


def _any_matches(texts: pa.Array, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


def without_views(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Polars hands text over as views, which few of Arrow's functions take."""
    kind = _without_views(column.type)
    return column if kind == column.type else column.cast(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    if "string_view" not in str(kind):
        return kind
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), pa.large_string())
    is_list = hasattr(kind, "value_field")
    return pa.large_list(_without_views(kind.value_type)) if is_list else pa.large_string()


def _typed_ids(values: pa.Array, name: str) -> pa.Array:
    if pa.types.is_integer(values.type):
        return values if values.type == pa.uint64() else values.cast(pa.int64())
    if pa.types.is_floating(values.type):  # what pandas makes of integers with gaps
        numbers = values.to_numpy(zero_copy_only=False)
        known = np.isfinite(numbers)
        if (np.abs(numbers[known]) > 2.0 ** (np.finfo(numbers.dtype).nmant + 1)).any():
            raise DataError(
                f"The IDs in {name!r} are floats too large to be exact; load them as text "
                "or integers."
            )
        if (numbers[known] % 1 == 0).all():
            return pa.array(np.where(known, numbers, 0).astype(np.int64), mask=~known)
        return pa.array([id_text(number) for number in numbers], mask=~known)
    if pa.types.is_decimal(values.type):
        with suppress(pa.ArrowInvalid):  # unless they have fractions, or are too large
            return values.cast(pa.int64())
    if not (pa.types.is_string(values.type) or pa.types.is_large_string(values.type)):
        values = _id_texts(values)
    return _blank_as_gap(values)


def _written_ids(values: pa.Array, name: str, form: ColumnFormat) -> pa.Array:
    """IDs from a text file: without stray spaces, or the ".0" that a trip through floats leaves."""
    values = values.cast(pa.large_string())
    if pc.all(pc.ascii_is_alnum(values)).as_py():
        return values
    values = _blank_as_gap(pc.utf8_trim_whitespace(values))
    rounded = values.filter(pc.match_substring_regex(values, r"^\d[.,]\d+E\+\d\d$"))
    if len(rounded):
        raise DataError(
            f"A spreadsheet has rounded IDs in {name!r}, such as {rounded[0]}; "
            "export that column as text."
        )
    if _any_matches(values, r"^-?\d+[.,]\d*[1-9]\d*$"):
        form.setdefault("verbatim", True)  # 1.0 beside 1.5 is a label of its own
    if form.get("verbatim") or not _any_matches(values, ZERO_DECIMALS):
        return values
    form["verbatim"] = False
    return pc.replace_substring_regex(values, ZERO_DECIMALS, r"\1")


def _blank_as_gap(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(pc.utf8_trim_whitespace(texts), ""), None, texts)


def _encode_small_integers(column: pa.ChunkedArray) -> Coded | None:
    """Small whole numbers are their own codes, which spares hashing every row."""
    if column.null_count or len(column) == 0 or not pa.types.is_integer(column.type):
        return None
    least, most = (each.as_py() for each in pc.min_max(column).values())
    if least < 0 or most > len(column):
        return None
    codes = np.concatenate(column.chunks, dtype=np.int32, casting="unsafe")
    present = np.zeros(most + 1, bool)
    mark(codes, present)
    return Coded(pa.array(np.arange(most + 1), mask=~present), codes)


def read_numbers(
    column: pa.ChunkedArray,
    name: str,
    decimal: str | None,
    signs_only: bool = False,
    form: ColumnFormat | None = None,
) -> Doubles:
    """A number for every row, and NaN for a gap. Signs are the same under either decimal mark."""
    form = {} if form is None else form
    may_group = (decimal or form.get("decimal")) == "," and is_text(column)  # 1.200 may be 1200
    if not may_group and (numbers := plain_numbers(column)) is not None:
        if (np.abs(np.modf(numbers[:: (len(numbers) // SAMPLE_SIZE) | 1])[0]) > 0).any():
            form.setdefault("decimal", ".")
        return numbers
    coded = encode(column)
    texts = distinct_texts(coded)
    if signs_only:
        texts = texts.str.replace("[.,]", "", regex=True)
    values = parse_numbers(texts, name, decimal, form)
    refuse_unreadable(coded, texts, np.isnan(values), name, "a number")
    return coded.spread(values, np.nan)


def is_text(column: pa.ChunkedArray) -> bool:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def plain_numbers(column: pa.ChunkedArray) -> Doubles | None:
    """The column as floats, if it holds nothing but numbers as programs write them."""
    numbers, start = np.empty(len(column)), 0
    try:
        pc.cast(column[:PROBED_ROWS], pa.float64(), safe=False)  # a cast fails slowly
        for chunk in column.chunks:
            floats = pc.cast(chunk, pa.float64(), safe=False)
            numbers[start : start + len(chunk)] = floats.to_numpy(zero_copy_only=False)
            start += len(chunk)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
    return numbers


def distinct_texts(coded: Coded) -> "pd.Series[str]":
    """The distinct values as trimmed text, with "" for the marks of a gap."""
    texts = pd.Series(coded.values.cast(pa.large_string()), dtype="str").fillna("").str.strip()
    if not texts.str.isascii().all():  # full-width digits, and spaces that do not break
        texts = texts.str.normalize("NFKC")
    return texts.mask(texts.str.lower().isin(GAP_MARKS), "")


def parse_numbers(
    texts: "pd.Series[str]", name: str, decimal: str | None, form: ColumnFormat
) -> Doubles:
    texts = texts.str.replace("[\\s'\u2019$£€¥]", "", regex=True).str.replace("\u2212", "-")
    texts = texts.str.replace(r"^\((.+)\)$", r"-\1", regex=True)  # accountants' negatives
    texts = texts.str.replace(r"^([\d.,]+)-$", r"-\1", regex=True)
    if mark := decimal or _decimal_mark(texts, name, form.get("decimal")):
        form["decimal"] = mark
    mark = mark or "."
    thousands = "," if mark == "." else "."
    grouped = texts.str.fullmatch(
        rf"[-+]?\d{{1,3}}([{thousands}]\d{{2,3}})*[{thousands}]\d{{3}}([{mark}]\d*)?"
    )
    texts = texts.mask(grouped, texts.str.replace(thousands, "")).str.replace(mark, ".")
    return np.asarray(pd.to_numeric(texts, errors="coerce"), np.float64)


def _decimal_mark(texts: "pd.Series[str]", name: str, earlier: str | None) -> str | None:
    unclear = texts.str.fullmatch(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    clear = texts[~unclear]
    if clear.str.fullmatch(r"[-+]?([\d.]*,\d+([eE].+)?|\d{1,3}(\.\d{3}){2,})").any():
        return ","
    if clear.str.fullmatch(r"[-+]?([\d,]*\.\d+([eE].+)?|\d{1,3}(,\d{3}){2,})").any():
        return "."
    commas = texts[unclear & texts.str.contains(",")]
    if len(commas) and earlier is None:
        raise DataError(
            f"The comma of {commas.iloc[0]!r} in {name!r} could mark decimals or thousands; "
            "give the decimal mark with --decimal , or --decimal ."
        )
    return earlier or ("." if unclear.any() else None)


def refuse_unreadable(
    coded: Coded, texts: "pd.Series[str]", failed: Mask, name: str, expected: str
) -> None:
    """A few stray cells are gaps. More than that means a form that we do not understand."""
    unreadable = failed & (texts != "").to_numpy()
    rows = int(coded.spread(unreadable, False).sum()) if unreadable.any() else 0
    if rows > max(1, MAX_UNREADABLE * len(coded.codes)):
        raise DataError(
            f"{rows:,} cells of {name!r} are not {expected}, such as "
            f"{texts[unreadable].iloc[0]!r}; "
            "correct them, or choose another column."
        )
