"""What a path names, on disk or in a bucket: a file, a glob, Parquet parts or a Delta table."""

import errno
import re
from collections import Counter
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyarrow as pa

from recsmith.errors import DataError, first_line
from recsmith.io.cells import as_text
from recsmith.io.sources.files import file_table
from recsmith.io.sources.frames import arrow_table
from recsmith.io.table import Columns, Header, Table, Types, by_column, dated_fields
from recsmith.runtime.buckets import S3Path
from recsmith.runtime.extras import require_extra

PARQUET_NAME = r"(?i)\.(parquet|pq)(\.(gzip|snappy|zstd))?$"
PARQUET_MAGIC = rb"PAR1[^\t\n\r -\xff]"  # a text file may start with the ID PAR12
WILDCARD = re.compile(r"[*?\[]")
# These keep removed rows in their folders, and a list of the live files elsewhere.
DELTA_LOG, ICEBERG_METADATA, HUDI_TIMELINE = "_delta_log", "metadata", ".hoodie"


def path_table(path: Path, header: Header, hints: Collection[str], threads: int) -> Table:
    if path.is_dir():
        if (path / DELTA_LOG).is_dir():
            return _delta_table(path)
        if parts := [file for file in _files(path, ["**"]) if _is_parquet(file)]:
            return _parquet_table(parts, path, threads)
        raise DataError(
            f"The folder {path} holds no Parquet files; name a file in it, or several as "
            f"'{path / '*.csv'}'."
        )
    if WILDCARD.search(_key(path)) and not path.exists():
        return _glob_table(path, header, hints, threads)
    if _is_parquet(path):
        path.open("rb").close()  # Arrow's own error for a missing file gives no cause
        return _parquet_table([path], path, threads)
    return file_table(path, header, hints, threads)


def _key(path: Path) -> str:
    return path.key if isinstance(path, S3Path) else path.as_posix()


def _below(file: Path, folder: Path) -> tuple[str, ...]:
    return Path(_key(file)).relative_to(_key(folder)).parts


def _files(folder: Path, pattern: Sequence[str]) -> list[Path]:
    """Those that match, and those in folders that do, in the order of their names."""
    found: list[Path]
    if isinstance(folder, S3Path):
        found = folder.files()
    else:  # only as deep as the pattern goes, since a whole home folder takes long to list
        tops = [folder] if pattern == ["**"] else folder.glob("/".join(pattern))
        found = [f for top in tops for f in (top, *top.rglob("*")) if not f.is_dir()]
    named = {_below(file, folder): file for file in found}
    files = [
        named[parts]
        for parts in sorted(named)
        if _matches(parts, pattern) and not any(part[0] in "._" for part in parts)
    ]
    _refuse_table_formats(folder, files)
    return files


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """Whether a path starts as the pattern does. Only ** spans folders."""
    if not (parts and pattern):
        return not pattern
    if pattern[0] == "**":
        return _matches(parts, pattern[1:]) or _matches(parts[1:], pattern)
    return fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _refuse_table_formats(folder: Path, files: Sequence[Path]) -> None:
    """Neither a part of such a table nor a folder with one in it can be read as plain files."""
    top = folder.resolve() if isinstance(folder, Path) else folder
    while ("=" in top.name or top.name == "data") and top != top.parent:
        top = top.parent
    branches = {_below(file, folder)[:-1] for file in files}
    inner = {parts[: at + 1] for parts in branches for at in range(len(parts))}
    # A partition is no table, and there may be thousands to ask a bucket about.
    others = [folder / "/".join(parts) for parts in sorted(inner) if "=" not in parts[-1]]
    for root in dict.fromkeys([folder, top, *others]):
        if (root / DELTA_LOG).is_dir():
            raise DataError(
                f"{root} is a Delta table, whose files also hold removed rows; name that folder "
                "itself, and choose rows with --where or --sql."
            )
        metadata = root / ICEBERG_METADATA
        names = [each.name for each in metadata.iterdir()] if metadata.is_dir() else []
        is_iceberg = any(".metadata.json" in name for name in names)
        if is_iceberg or (root / HUDI_TIMELINE).exists():
            raise DataError(
                f"{root} is a table in the {'Iceberg' if is_iceberg else 'Hudi'} format, whose "
                "files also hold removed rows; export it as plain Parquet, or pass a data frame."
            )


def _glob_table(path: Path, header: Header, hints: Collection[str], threads: int) -> Table:
    folder = path
    while WILDCARD.search(_key(folder)) and folder != folder.parent and not folder.is_dir():
        folder = folder.parent
    if not (files := _files(folder, _below(path, folder))):
        raise FileNotFoundError(errno.ENOENT, "No such file, and none matches")
    parts = [file for file in files if _is_parquet(file)]
    if len(parts) == len(files):
        return _parquet_table(parts, folder, threads)
    if parts:
        raise DataError(f"{path} matches Parquet files and others; end it in one suffix.")
    tables = {}
    for file in files:
        try:
            tables[file] = file_table(file, header, hints, threads)
        except DataError as error:
            if file.read_bytes().strip():  # a day with no event may have an empty file
                raise DataError(f"In {file}: {error}") from error
    if not tables:
        raise DataError(f"The files that match {path} are empty; they need a row for each event.")
    return _stacked(tables)


def _stacked(tables: dict[Path, Table]) -> Table:
    (name, first), *_ = tables.items()
    for other, table in tables.items():
        if set(table.names) != set(first.names) or table.typed != first.typed:
            raise DataError(
                f"{other} has the columns {', '.join(table.names)}, and {name} has "
                f"{', '.join(first.names)}; files read together need the same columns and format."
            )

    def load(wanted: Sequence[str], types: Types | None = None) -> Columns:
        parts = [table.load(wanted) for table in tables.values()]
        unreadable = sum((Counter(part.unreadable) for part in parts), Counter[str]())
        return Columns(lambda name: _concatenated([p.pop(name) for p in parts]), dict(unreadable))

    return Table(first.names, load, first.typed, first.guesses, first.dated)


def _concatenated(pieces: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    try:
        tables = [pa.table({"cells": piece}) for piece in pieces]
        return pa.concat_tables(tables, promote_options="permissive")["cells"]
    except (pa.ArrowTypeError, pa.ArrowInvalid):  # such as 7 in one file and "A7" in another
        return pa.chunked_array([as_text(piece.combine_chunks()) for piece in pieces])


def _is_parquet(path: Path) -> bool:
    """By its name, so that a damaged part is not skipped, or else by its first bytes."""
    if re.search(PARQUET_NAME, path.name):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(PARQUET_MAGIC, file.read(5)))


def _parquet_table(files: Sequence[Path], base: Path, threads: int) -> Table:
    from pyarrow import dataset as ds

    paths, filesystem = [_key(file) for file in files], getattr(base, "filesystem", None)
    schema = pa.unify_schemas(
        [_without_dictionaries(ds.dataset(file, filesystem=filesystem).schema) for file in paths],
        promote_options="permissive",
    )
    # Folders such as user=007 hold columns too, and are text like any other ID.
    keys = {part.split("=")[0] for part in _below(files[0], base)[:-1] if "=" in part}
    folders = pa.schema([(key, pa.string()) for key in sorted(keys - set(schema.names))])
    texts = [f.name for f in schema if f.type in (pa.string(), pa.large_string())]
    coded = pa.dictionary(pa.int32(), pa.string())
    data = ds.dataset(
        paths,
        pa.schema([*(f.with_type(coded) if f.name in texts else f for f in schema), *folders]),
        ds.ParquetFileFormat(read_options={"dictionary_columns": texts}),
        filesystem,
        ds.partitioning(folders, flavor="hive") if folders else None,
        partition_base_dir=_key(base),
    )

    def column(name: str) -> pa.ChunkedArray:
        return data.to_table([name], batch_size=1 << 20, use_threads=threads > 1)[name]

    return Table(data.schema.names, by_column(column), dated=dated_fields(schema))


def _without_dictionaries(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
    )


def _delta_table(folder: Path) -> Table:
    """The live rows of the latest version, with deletion vectors and renamed columns applied."""
    require_extra("delta", f"The Delta table {folder}")
    from deltalake import DeltaTable

    address: Any = folder
    options: dict[str, str] = {}
    if isinstance(folder, S3Path):
        address, options = f"s3://{folder.key}", _storage_options(folder)
    try:
        # In one partition, the rows come in the same order every time.
        serial = {"datafusion.execution.target_partitions": "1"}
        rows = pa.table(DeltaTable(address, storage_options=options).scan(session_config=serial))
    except Exception as error:  # its Rust core raises many kinds, and plain Exception too
        raise ValueError(first_line(error)) from error
    plain = [
        f.with_type(pa.large_string()) if f.type == pa.string_view() else f for f in rows.schema
    ]
    return arrow_table(rows.cast(pa.schema(plain)))


def _storage_options(folder: S3Path) -> dict[str, str]:
    options = {
        "aws_endpoint_url": folder.endpoint,
        "allow_http": "true" if str(folder.endpoint).startswith("http://") else None,
        "aws_region": folder.filesystem.region,
        "aws_access_key_id": folder.password and folder.user,
        "aws_secret_access_key": folder.password,
        "aws_skip_signature": "true" if folder.is_anonymous else None,
    }
    return {name: value for name, value in options.items() if value}
