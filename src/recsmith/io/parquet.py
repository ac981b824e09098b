"""A Parquet file, or a folder of parts, opened as a `Table`."""

import re
from pathlib import Path

import pyarrow as pa

from recsmith.errors import DataError
from recsmith.io.table import Table, by_column, dated_fields
from recsmith.runtime.threads import thread_count

PARQUET_NAME = r"(?i)\.(parquet|pq)(\.(gzip|snappy|zstd))?$"
PARQUET_MAGIC = rb"PAR1[^\t\n\r -\xff]"  # a text file may start with the ID PAR12
# These keep removed rows in their folders, and a list of the live files elsewhere.
TABLE_FORMATS = {"Delta": "_delta_log", "Iceberg": "metadata/*.metadata.json*", "Hudi": ".hoodie"}


def is_parquet(path: Path) -> bool:
    """By its name, so that a damaged part is not skipped, or else by its first bytes."""
    if re.search(PARQUET_NAME, path.name):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(re.match(PARQUET_MAGIC, file.read(5)))


def parquet_table(path: Path) -> Table:
    from pyarrow import dataset as ds

    files = _parts(path) if path.is_dir() else [path]
    path.stat()  # Arrow's own error for a missing file gives no cause
    paths = [str(file) for file in files]
    schema = pa.unify_schemas(
        [_without_dictionaries(ds.dataset(file).schema) for file in paths],
        promote_options="permissive",
    )
    # Folders such as user=007 hold columns too, and are text like any other ID.
    keys = {part.split("=")[0] for part in files[0].relative_to(path).parts[:-1] if "=" in part}
    folders = pa.schema([(key, pa.string()) for key in sorted(keys - set(schema.names))])
    texts = [f.name for f in schema if f.type in (pa.string(), pa.large_string())]
    coded = pa.dictionary(pa.int32(), pa.string())
    data = ds.dataset(
        paths,
        pa.schema([*(f.with_type(coded) if f.name in texts else f for f in schema), *folders]),
        ds.ParquetFileFormat(read_options={"dictionary_columns": texts}),
        partitioning=ds.partitioning(folders, flavor="hive") if folders else None,
        partition_base_dir=str(path),
    )

    def column(name: str) -> pa.ChunkedArray:
        return data.to_table([name], batch_size=1 << 20, use_threads=thread_count() > 1)[name]

    return Table(data.schema.names, by_column(column), dated=dated_fields(schema))


def _parts(folder: Path) -> list[Path]:
    visible = [
        each
        for each in sorted(folder.rglob("*"))
        if not any(part[0] in "._" for part in each.relative_to(folder).parts)
    ]
    root = folder.resolve()
    while "=" in root.name or root.name == "data":  # a part of such a table is no safer to read
        root = root.parent
    for each in (folder, root, *filter(Path.is_dir, visible)):
        for kind, marker in TABLE_FORMATS.items():
            if any(each.glob(marker)):
                raise DataError(
                    f"{each} is a table in the {kind} format, whose files also hold removed "
                    "rows; export it as plain Parquet, or pass it as a data frame."
                )
    if files := [each for each in visible if not each.is_dir() and is_parquet(each)]:
        return files
    raise DataError(f"The folder {folder} holds no Parquet files; name a file in it.")


def _without_dictionaries(schema: pa.Schema) -> pa.Schema:
    return pa.schema(
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
    )
