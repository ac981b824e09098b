"""Numbers as people write them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from recsmith.arrays import Doubles, Mask
from recsmith.data.report import ColumnFormat
from recsmith.errors import DataError
from recsmith.io.labels import Coded, encode

GAP_MARKS = ["", "na", "n/a", "#n/a", "nan", "nat", "null", "none", "\\n", "-", "?"]
MAX_UNREADABLE = 0.05
SAMPLE_SIZE = 50_000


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
