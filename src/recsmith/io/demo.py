"""A generated shop to try things on. Its customers have tastes, its items seasons, and some
things get bought again.
"""

import numpy as np
import pandas as pd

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


def demo_shop(customers: int = 1500, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A year of generated purchases (customer, sku, time), and the products (sku, title, ...)."""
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
