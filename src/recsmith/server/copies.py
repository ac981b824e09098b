"""Loading a model from a private copy of its folder.

A model's files are memory-mapped, so overwriting them would change its answers or kill the process.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from xxhash import xxh3_64_hexdigest

from recsmith.errors import StoreError
from recsmith.recommender import Recommender, load
from recsmith.runtime.options import log
from recsmith.server.shutdown import temporary_folder
from recsmith.store.folder import ARRAYS, MANIFEST

MISSING = "missing"


def version_of(folder: Path) -> str:
    try:
        return xxh3_64_hexdigest((folder / MANIFEST).read_bytes())
    except OSError:
        return MISSING


def load_copy(source: Path, shared: Path | None, newest: bool) -> tuple[Recommender, str]:
    """The model and its version. Workers keep one copy in the folder `shared`.

    Without `newest`, the copy that is there will do, so a worker can start while `source` is being
    written.
    """
    try:
        if os.name != "posix":  # Windows lets nobody truncate or remove a mapped file
            return _load(source)
        if shared is not None:
            return _load_shared(source, shared, newest)
        with temporary_folder() as folder:  # the mappings outlive the names of their files
            return _copy_and_load(source, folder / "model")
    except OSError as error:
        loaded = _load(source)
        log.warning(
            "Cannot copy the model to a temporary folder (%s), so it is served from %s, and "
            "overwriting those files would stop the server; set TMPDIR to a folder with room.",
            error.strerror or error,
            source,
        )
        return loaded


def _load_shared(source: Path, shared: Path, newest: bool) -> tuple[Recommender, str]:
    from filelock import FileLock

    kept, draft = shared / "model", shared / "draft"
    with FileLock(shared / "lock"):
        if (version := version_of(kept)) != MISSING and (
            not newest or version == version_of(source)
        ):
            return _load(kept)
        try:
            loaded = _copy_and_load(source, draft)
            shutil.rmtree(kept, ignore_errors=True)
            draft.rename(kept)
            return loaded
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _copy_and_load(source: Path, copy: Path) -> tuple[Recommender, str]:
    if not (source / MANIFEST).is_file():
        load(source)  # for its error, which looks around the folder
    while True:
        shutil.rmtree(copy, ignore_errors=True)
        copy.mkdir()
        with suppress(FileNotFoundError, NotADirectoryError):  # loading names what is missing
            shutil.copyfile(source / MANIFEST, copy / MANIFEST)
            if arrays := ARRAYS.search((copy / MANIFEST).read_text("latin-1")):
                (copy / arrays[0]).mkdir()
                for file in filter(Path.is_file, (source / arrays[0]).iterdir()):
                    shutil.copyfile(file, copy / arrays[0] / file.name)
        try:
            return _load(copy)
        except StoreError as error:
            if version_of(copy) == version_of(source):  # or else a save has just replaced it
                raise StoreError(str(error).replace(str(copy), str(source))) from error


def _load(folder: Path) -> tuple[Recommender, str]:
    version = version_of(folder)
    return load(folder), version
