"""Data to try things on: the MovieLens sets from GroupLens, and a generated shop."""

import http.client
import os
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.request import urlopen

import numpy as np
import pandas as pd
from platformdirs import user_cache_path

from recsmith.data.interactions import Interactions
from recsmith.errors import DataError, SettingError, suggest
from recsmith.io.read import read
from recsmith.runtime.files import writing
from recsmith.runtime.options import require_count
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

DEPARTMENTS = {
    "Coffee": ("Espresso Beans", "Filter Papers", "Cold Brew", "Hand Grinder", "Moka Pot"),
    "Tea": ("Green Tea", "Chai Blend", "Herbal Infusion", "Teapot", "Tea Strainer"),
    "Baking": ("Bread Flour", "Vanilla Pods", "Baking Paper", "Loaf Tin", "Rolling Pin"),
    "Garden": ("Tomato Seeds", "Potting Soil", "Plant Food", "Trowel", "Watering Can"),
    "Pets": ("Dog Biscuits", "Cat Litter", "Bird Seed", "Lead", "Scratching Post"),
    "Running": ("Energy Gel", "Socks", "Blister Plasters", "Trail Shoes", "Head Torch"),
    "Art": ("Sketchbook", "Watercolours", "Charcoal Sticks", "Easel", "Brush Set"),
    "Camping": ("Gas Canister", "Trail Mix", "Fire Lighters", "Tent", "Sleeping Bag"),
    "Baby": ("Nappies", "Wet Wipes", "Baby Porridge", "Rattle", "Blanket"),
    "Office": ("Notebook", "Ink Refills", "Sticky Notes", "Desk Lamp", "Stapler"),
}
USED_UP = 3  # the first so many products of a department are bought again
LINES = (
    "Basic",
    "Classic",
    "Compact",
    "Deluxe",
    "Eco",
    "Family",
    "Nordic",
    "Pro",
    "Rustic",
    "Travel",
)
WEEKS = 52
OPENING = np.datetime64("2024-01-01T00:00:00")


def movielens(
    name: str = "1m",
    *,
    cache: str | os.PathLike[str] | None = None,
    address: str = OFFICIAL_ADDRESS,
    **options: Any,
) -> Interactions:
    """Read a MovieLens set (Harper and Konstan 2015) with its titles, downloading it once.

    Its terms of use are in the README that is saved beside it.

    Args:
        name: 100k, 1m, 10m, 20m, 25m, 32m, latest-small or latest.
        cache: The folder for downloads; by default, the user's cache folder.
        address: Where the archives are, if not at GroupLens.
        **options: Those of `read`.

    Returns:
        The ratings as `read` gives them, with the movies as the table of items.

    Raises:
        SettingError: There is no such set or option.
        DataError: The download failed.

    Example:
        >>> import recsmith as rs
        >>> data = rs.movielens("1m", min_rating=4)  # doctest: +SKIP
    """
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


def demo_shop(customers: int = 1500, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Generate a year of a shop: customers have tastes, items seasons, and some are bought again.

    Args:
        customers: How many customers to generate.
        seed: The same seed gives the same shop.

    Returns:
        The purchases (customer, sku, time) and the products (sku, title, department).

    Raises:
        SettingError: `customers` is not a whole number above 0.

    Example:
        >>> import recsmith as rs
        >>> purchases, products = rs.demo_shop(customers=50)
        >>> len(rs.read(purchases, items=products).users)
        50
    """
    require_count("customers", customers)
    rng = np.random.default_rng(seed)
    department, product, line = np.indices((len(DEPARTMENTS), 5, len(LINES))).reshape(3, -1)
    names = np.array(list(DEPARTMENTS.values()))[department, product]
    items = pd.DataFrame(
        {
            "sku": [f"P{number:03}" for number in range(len(names))],
            "title": [f"{LINES[at]} {name}" for at, name in zip(line, names, strict=True)],
            "department": np.array(list(DEPARTMENTS))[department],
        }
    )
    peak, swing = rng.uniform(0, WEEKS, len(items)), rng.exponential(0.8, len(items))
    season = np.exp(swing * np.cos(2 * np.pi * (np.arange(WEEKS)[:, None] - peak) / WEEKS))
    demand = rng.lognormal(0, 0.6, len(items)) * season / season.mean(axis=0)

    rows = []
    for customer in range(customers):
        taste = (rng.dirichlet([0.15] * len(DEPARTMENTS))[department] + 0.005) * (
            rng.dirichlet([0.4] * len(LINES))[line] + 0.02
        )
        joined = max(0, int(rng.integers(-WEEKS, WEEKS)))
        for week in np.sort(rng.integers(joined, WEEKS, 1 + rng.poisson(7 * (1 - joined / WEEKS)))):
            appeal = taste * demand[week]
            basket = rng.choice(
                len(items), 1 + rng.poisson(2.5), replace=False, p=appeal / appeal.sum()
            )
            taste[basket] *= np.where(product[basket] < USED_UP, 1.3, 0.05)
            time = OPENING + np.timedelta64(int((week + rng.random()) * 7 * 86_400), "s")
            rows += [(f"C{customer:04}", f"P{item:03}", time) for item in basket]
    events = pd.DataFrame(rows, columns=["customer", "sku", "time"])
    return events.sort_values("time", kind="stable", ignore_index=True), items
