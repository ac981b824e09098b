"""The MovieLens sets (Harper and Konstan 2015), from GroupLens. Their terms are in each archive."""

import http.client
import os
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

from platformdirs import user_cache_path

from recsmith.data.interactions import Interactions
from recsmith.errors import DataError, SettingError, suggest
from recsmith.io.read import read
from recsmith.runtime.files import writing
from recsmith.runtime.terminal import progress_bar

OFFICIAL_ADDRESS = "https://files.grouplens.org/datasets/movielens"
# The files of ratings and of titles in each set.
SETS = {
    "100k": ("u.data", "u.item"),
    "1m": ("ratings.dat", "movies.dat"),
    "10m": ("ratings.dat", "movies.dat"),
    **dict.fromkeys(("20m", "25m", "32m", "latest-small", "latest"), ("ratings.csv", "movies.csv")),
}
CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 60


def movielens(
    name: str = "1m",
    *,
    cache: str | os.PathLike[str] | None = None,
    address: str = OFFICIAL_ADDRESS,
    **options: Any,
) -> Interactions:
    """Read a set with its titles, downloading it once. `options` are those of `read`."""
    ratings, titles = download_movielens(name, cache=cache, address=address)
    return read(ratings, **{"items": titles, **options})


def download_movielens(
    name: str, *, cache: str | os.PathLike[str] | None = None, address: str = OFFICIAL_ADDRESS
) -> tuple[Path, Path]:
    """The paths of a set's ratings and titles, in `cache` or the user's cache folder."""
    name = name.lower().removeprefix("ml-")
    if name not in SETS:
        raise SettingError(f"There is no MovieLens set {name!r}; {suggest(name, SETS)}")
    folder = Path(cache or user_cache_path("recsmith")).expanduser() / f"ml-{name}"
    ratings, titles = (folder / file for file in SETS[name])
    if not (ratings.is_file() and titles.is_file()):
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(dir=folder) as draft:
                for file in _fetch(f"{address.rstrip('/')}/ml-{name}.zip", Path(draft), SETS[name]):
                    file.replace(folder / file.name)
    return ratings, titles


def _fetch(url: str, folder: Path, wanted: tuple[str, str]) -> list[Path]:
    archive = folder / "download.zip"
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response, archive.open("wb") as file:
            chunks = int(response.headers.get("Content-Length", 0)) / CHUNK_BYTES
            with progress_bar(f"Downloading {url}", chunks or None, show=True) as advance:
                while file.write(response.read(CHUNK_BYTES)):
                    advance(f"{file.tell() / 1e6:.0f} MB")
        with zipfile.ZipFile(archive) as contents:
            members = {Path(member).name: member for member in contents.namelist()}
            terms = [name for name in members if name.startswith("README")]
            return [Path(contents.extract(members[name], folder)) for name in (*terms, *wanted)]
    except (OSError, http.client.HTTPException, zipfile.BadZipFile, KeyError) as error:
        raise DataError(
            f"Cannot get {url} ({error}); try again, or put {' and '.join(wanted)} in "
            f"{folder.parent}."
        ) from error
