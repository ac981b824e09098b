"""One generated log, laid out as shops and trackers have it, reads as the same events."""

import hashlib
import json
import re
import shlex

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import recsmith as rs


def generated():
    """Each user has two orders of liked items, and then one of items from another group."""
    rng, rows = np.random.default_rng(0), []
    for user in range(40):
        own = rng.permutation(10)[: rng.integers(4, 9)] + user % 3 * 10
        others = (rng.permutation(20)[:2] + user % 3 * 10 + 10) % 30
        for number, items in enumerate((own[:2], own[2:], others)):
            time = 1_704_067_200 + user * 400_003 + number * 900_001
            order = 7000 + 3 * user + number
            rows += [(1000 + user, 500 + item, time, order, number < 2) for item in items]
    log = pd.DataFrame(rows, columns=["user", "item", "time", "order", "good"])
    return log.assign(
        sku="SK-" + log["item"].astype(str),
        name="Thing " + log["item"].astype(str),
        date=pd.to_datetime(log["time"], unit="s"),
        line=log.groupby("order").cumcount() + 1,
        stars=np.where(log["good"], 4, 1) + rng.integers(0, 2, len(log)),
    )


ALL = generated()
LOG = ALL[ALL["good"]].reset_index(drop=True)
IS_FIRST = ALL["line"] == 1


def picked(log=LOG, **columns):
    return pd.DataFrame(
        {name: log[each] if isinstance(each, str) else each for name, each in columns.items()}
    )


def pairs(data, dislikes=False):
    """By the digits of the IDs, which are the same in every layout."""
    events, items = (data.dislikes, data.disliked_items) if dislikes else (data.events, data.items)
    both = zip(data.users.listed(events.user), items.listed(events.item), strict=True)
    return {tuple(int(re.sub(r"\D", "", str(each))) for each in pair) for pair in both}


def pairs_in(log):
    return set(zip(log["user"], log["item"], strict=True))


def by(key, log=LOG):
    return [rows for _, rows in log.groupby(key)]


def either(good, bad):
    return np.where(ALL["good"], good, bad)


def with_guests(guest):
    guests = ALL[~ALL["good"]].assign(user=guest)
    return picked(
        pd.concat([LOG, guests], ignore_index=True), customer_id="user", product_id="item"
    )


MATRIX = LOG.pivot(index="user", columns="name", values="stars")
SHOP = pd.DataFrame(
    {
        "Name": "#" + ALL["order"].astype(str),
        "Email": ("c" + ALL["user"].astype(str) + "@example.com").where(IS_FIRST),
        "Financial Status": pd.Series(either("paid", "refunded")).where(IS_FIRST),
        "Created at": ALL["date"].where(IS_FIRST),
        "Lineitem name": ALL["name"],
        "Lineitem sku": ALL["sku"],
    }
)
TABLES = {
    "orders": SHOP,
    "cancelled on a date": picked(
        ALL, user="user", item="item", cancelled_at=ALL["date"].mask(ALL["good"])
    ),
    "line numbers": picked(user="user", SKU="sku", **{"Item #": "line", "Item Name": "name"}),
    "an ID for each line": picked(user="user", item_id=LOG.index + 9, product_id="item"),
    "prefixed names": picked(shop_customer_id="user", ga_item_id="item", order_item_id="line"),
    "one column left": picked(userId="user", jokeId="item", price=LOG["item"] / 7),
    "a description alone": picked(Member_number="user", itemDescription="name"),
    "few known users": picked(
        user_id=(LOG["user"] + 1).where(LOG["user"] % 9 == 0), anonymous_id="user", item="item"
    ),
    "guests as 0": with_guests(0),
    "guests as NULL": with_guests("NULL").astype(str),
    "guests by name": with_guests("Walk-in customer").astype(str),
    "thumbs": picked(ALL, user="user", item="item", rating=either("Thumbs Up", "Thumbs Down")),
    "booleans": picked(ALL, user="user", item="item", is_recommended="good"),
    "labels": picked(ALL, user="user", item="item", label=either(1, 0)),
    "scores": picked(ALL, user="user", item="item", Score="stars"),
    "event types": picked(ALL, user="user", item="item", event=either("view", "not_interested")),
    "undoing events": picked(
        ALL, user="user", item="item", type=either("cart", "remove_from_cart")
    ),
    "-1 for not rated": picked(
        ALL, user="user", item="item", rating=(ALL["stars"] * 2).mask(ALL["good"] & IS_FIRST, -1)
    ),
    "views have no rating": picked(
        ALL,
        user="user",
        item="item",
        rating=ALL["stars"].mask(ALL["good"] & ~IS_FIRST),
        event=np.where(ALL["good"] & ~IS_FIRST, "view", "rate"),
    ),
    "views have no quantity": picked(
        user="user", item="item", qty=LOG["line"].where(LOG["line"] > 2)
    ),
    "items in a cell": LOG.groupby(["order", "user"])["sku"].agg(", ".join).reset_index(),
    "counted items in a cell": ("2 x " + LOG["name"])
    .groupby(LOG["user"])
    .agg("; ".join)
    .reset_index(name="products")
    .replace(" (?=5)", "", regex=True),
    "numbered columns": LOG.pivot(index=["user", "order"], columns="line", values="sku")
    .add_prefix("Item ")
    .reset_index(),
    "a matrix of ratings": MATRIX.reset_index(),
    "a matrix with totals": pd.crosstab(
        LOG["user"].astype(str), LOG["item"], margins=True, margins_name="Grand Total"
    ).reset_index(),
    "negative amounts": picked(ALL, user="user", item="item", amount=either(9.5, -9.5)),
    "an average rating": picked(user="user", item="item", rating=LOG["item"] % 30 / 10 + 2),
    "labelled parts": ("Qty: 2, Product SKU: " + LOG["sku"])
    .groupby(LOG["user"])
    .agg("|".join)
    .reset_index(name="products"),
    "stars in words": picked(
        ALL, user="user", item="item", rating=ALL["stars"].map("{} stars".format)
    ),
    "drawn stars": picked(
        ALL, user="user", item="item", rating_value=ALL["stars"].map("★".__mul__)
    ),
    "a flag of dislikes": picked(ALL, user="user", item="item", is_disliked=either(0, 1)),
    "a flag of returns": picked(ALL, user="user", item="item", is_return=either("N", "Y")),
    "types with an object": picked(
        ALL, user="user", item="item", event=either("video_liked", "video_disliked")
    ),
    "no item as 0": picked(ALL, user="user", item_id=ALL["item"].where(ALL["good"], 0)),
    "spending below 0": picked(user="user", item="item", amount=-LOG["item"] / 8),
    "items by users": pd.crosstab(LOG["item"], LOG["user"]).reset_index(),
}
SAVERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "windows.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "moved.csv": lambda frame, path: (
        frame.sample(frac=1, random_state=0)[frame.columns[::-1]]
        .rename(columns=str.upper)
        .to_csv(path, index=False)
    ),
    "a.xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path, index=False),
    "a.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(content, name="a.csv"):
        if isinstance(content, str):
            (tmp_path / name).write_text(content)
        else:
            SAVERS[name](content.rename(columns=str), tmp_path / name)
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_alike_however_it_is_saved(name, saved):
    frame = TABLES[name]
    for source in (frame, *(saved(frame, each) for each in SAVERS)):
        data = rs.read(source)
        assert pairs(data) == pairs_in(LOG), source
        assert pairs(data, dislikes=True) <= pairs_in(ALL[~ALL["good"]])
        assert data.report.kept == len(data)


def lines(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def bare(*names, log=LOG):
    return log[list(names)].to_csv(index=False, header=False)


HISTORIES = lines(([rows["user"].iloc[0], *rows["item"]] for rows in by("user")), " ")
BLOCKS = "".join(
    f"{rows['item'].iloc[0]}:\n" + bare("user", "stars", "date", log=rows)
    for rows in by("item", ALL)
)
TEXTS = {
    "the time second": bare("user", "date", "item"),
    "the time first": bare("at", "user", "item", log=LOG.eval("at = time + line")),
    "a row number first": LOG[["user", "item", "stars"]].to_csv(header=False),
    "places before the item": bare(
        "user", "date", "north", "item", log=LOG.eval("north = item / 7")
    ),
    "counts": bare(
        "user", "item", "n", log=LOG.assign(n=np.resize([1, 1, 1, 1, 1, 2, 2, 3, 5], len(LOG)))
    ),
    "types of event": bare("user", "item", "did", log=ALL.assign(did=either("buy", "refund"))),
    "numbered by pandas": ALL[["user", "item", "stars", "time"]]
    .set_axis(range(4), axis=1)
    .to_csv(),
    "aligned": "".join(f"  {user}   {item} \n" for user, item in pairs_in(LOG)),
    "two rows of header": "Customer,,Product,\nID,Order,ID,Name\n"
    + bare("user", "order", "item", "name"),
    "a line and a total": "user,item\n----,----\n" + bare("user", "item") + "Total,230\n",
    "a category of five": bare("user", "item", "kind", log=LOG.eval("kind = item % 5 + 1")),
    "histories": HISTORIES,
    "blocks": BLOCKS,
    "a matrix with no names": pd.crosstab(LOG["user"], LOG["item"]).rename_axis(None).to_csv(),
    "quotes as text": lines(
        (
            [user, item, {5: '"heroes', 90: 'vinyl 12"'}.get(at, "x")]
            for at, (user, item) in enumerate(pairs_in(LOG))
        ),
        "\t",
    ),
    "escaped quotes": "user;item;note\n"
    + "".join(f'"{user}";"{item}";"a \\"b\\"; c"\n' for user, item in pairs_in(LOG)),
    "orders that continue": SHOP.assign(Name=SHOP["Name"].where(IS_FIRST)).to_csv(index=False),
}


@pytest.mark.parametrize("name", TEXTS)
def test_texts(name, saved):
    assert pairs(rs.read(saved(TEXTS[name]))) == pairs_in(LOG)


def tracked(rows):
    head = {"userId": int(rows["user"].iloc[0]), "timestamp": rows["date"].iloc[0].isoformat()}
    products = [{"sku": sku, "name": "x"} for sku in rows["sku"]]
    if len(rows) > 2:
        return [head | {"properties": {"products": products}}]
    return [head | {"properties": product} for product in products]


RECORDS = {
    "a list": [{"user": int(u["user"].iloc[0]), "items": u["item"].tolist()} for u in by("user")],
    "lists side by side": [
        {
            "user": int(rows["user"].iloc[0]),
            "item": list(rows["sku"]),
            "rating": rows["stars"].tolist(),
        }
        for rows in by("user", ALL)
    ],
    "orders": [
        {
            "customer": {"id": int(rows["user"].iloc[0])},
            "status": "paid" if rows["good"].all() else "voided",
            "notes": [{"text": "gift"}],
            "line_items": [{"id": at, "sku": sku} for at, sku in rows["sku"].items()],
        }
        for rows in by("order", ALL)
    ],
    "one item or several": [record for rows in by("order") for record in tracked(rows)],
}


@pytest.mark.parametrize("name", RECORDS)
def test_nested_items(name, saved):
    records = RECORDS[name]
    frame, arrow = pd.DataFrame(records), pa.Table.from_pylist(records)
    written = frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell)
    files = saved("\n".join(map(json.dumps, records)), "a.jsonl"), saved(written, "windows.csv")
    for source in (frame, arrow, pl.from_arrow(arrow), saved(frame), *files):
        data = rs.read(source)
        assert (pairs(data), data.report.layout) == (pairs_in(LOG), "nested")


def test_a_basket_in_each_row(saved):
    baskets = [rows["name"].tolist() for rows in by("order")]
    expected = {(at, int(name[6:])) for at, names in enumerate(baskets, 1) for name in names}
    padded = pd.DataFrame([names + [None] * (6 - len(names)) for names in baskets])
    one_hot = pd.crosstab(LOG["order"], LOG["name"]).astype(bool).reset_index(drop=True)
    for top in ("", "sep=,\n", "Sales of May\n\n", lines([[f"Item {n}" for n in range(1, 7)]])):
        assert pairs(rs.read(saved(top + lines(baskets)))) == expected
    numbers = padded.map(lambda name: float(name[6:]), na_action="ignore").astype(float)
    assert pairs(rs.read(numbers)) == expected
    counted = lines(([len(names), *(name[6:] for name in names)] for names in baskets), " ")
    for source in (saved(counted), padded, saved(padded, "a.xlsx"), one_hot):
        assert pairs(rs.read(source)) == expected


def test_a_later_files_baskets_are_new_ones(saved):
    model = rs.fit(rs.Popular(), rs.read(saved("a,b\nb,c,d\n"), layout="baskets"))
    model = model.update(saved("d,e\n"))
    assert sorted(model.data.pairs.lengths) == [2, 2, 3]
    assert model.update(saved("d,e\n")) is model


WITH_ZEROS = picked(user="user", item="item", rating=LOG["stars"].where(LOG["line"] > 1, 0))
QUESTIONS = {
    "two items": (picked(user="user", product_id=LOG["item"] // 2, sku="item"), "--item-col sku"),
    "a session or a user": (
        picked(user_id=LOG["user"].where(LOG["user"] % 4 == 0), session_id="user", item="item"),
        "--user-col session_id",
    ),
    "a heavy user": (with_guests(1), "--guests 1"),
    "0 below likes only": (WITH_ZEROS, "--unrated 0"),
    "99 on a small scale": (
        picked(ALL, user="user", item="item", rating=either(7.5, 99)),
        "--where 'rating!=99'",
    ),
    "stars or counts": (
        bare("user", "item", "n", log=LOG.assign(n=np.resize([1, 1, 1, 2, 2, 3, 4, 5], len(LOG)))),
        "--rating-col none",
    ),
    "few likes": (picked(user="user", item="item", liked=LOG["line"] > 4), "--rating-col none"),
    "users named once": (
        picked(user=LOG["user"].mask(LOG["user"].duplicated()), item="item"),
        "--layout orders",
    ),
    "a matrix with more": (MATRIX.reset_index().assign(city="Bonn"), "--layout matrix"),
    "a flag of any name": (
        picked(ALL, user="user", item="item", again="good"),
        "--rating-col again",
    ),
    "the item first": (
        bare("item", "mail", log=LOG.assign(mail=LOG["user"].map("{}@example.com".format))),
        "--user-col 2",
    ),
    "loans": (picked(user="user", item="item", returned="date"), "--status-col none"),
    "refunded amounts": (
        picked(ALL, user="user", item="item", amount_refunded=either(0, 0.5)),
        "--status-col amount_refunded",
    ),
    "a finer column": (
        bare("user", "artist", "item", log=LOG.eval("artist = item // 2")),
        "--item-col 3",
    ),
}


@pytest.mark.parametrize("name", QUESTIONS)
def test_a_question_shows_rows_and_the_option_that_answers_it(name, saved):
    content, answer = QUESTIONS[name]
    with pytest.raises(rs.DataError, match=re.escape(answer) + r" if .*The first rows are .*1000"):
        rs.read(saved(content))
    option, value = shlex.split(answer)
    assert pairs(rs.read(saved(content), **{option[2:].replace("-", "_"): value})) == pairs_in(LOG)


@pytest.mark.parametrize(
    ("column", "doubt"),
    [("date", "dates"), (LOG.index, "another value in every row"), (LOG["item"] * 0, "the same")],
)
def test_an_item_column_that_no_log_has(column, doubt):
    frame = picked(user="user", item_id=column)
    with pytest.raises(rs.DataError, match=f"{doubt}.*--item-col item_id"):
        rs.read(frame)
    assert len(rs.read(frame, item_col="item_id")) == len(LOG)


@pytest.mark.parametrize(
    "frame",
    [
        picked(user="user", product=LOG["name"].str[:-1] + ", size " + LOG["name"].str[-1]),
        picked(user=LOG["user"] - 1000, item="item", watch_time=LOG["line"] * 60, type="name"),
        picked(user="user", thing="item", **dict.fromkeys("abcdef", LOG["line"] % 2)),
        picked(
            user="user", item="item", status=np.resize(["partially_refunded", "open"], len(LOG))
        ),
        picked(user="user", item="item", is_mobile=LOG.index % 2),
    ],
    ids=["commas in titles", "a user 0 and durations", "flags", "other statuses", "one flag"],
)
def test_a_plain_log_stays_plain(frame):
    data = rs.read(frame)
    assert (len(data), data.shape, data.report.layout) == (len(LOG), (40, 30), "events")
    assert data.events.time is None


@pytest.mark.parametrize(
    "columns",
    [
        {
            "Date": LOG["date"].dt.strftime("%d/%m/%Y"),
            "Time": LOG["date"].dt.strftime("%I:%M:%S %p"),
        },
        {"Date": LOG["date"].dt.date, "Time": LOG["date"].dt.time},
        {"time": "date", "timestamp": "time", "date": LOG["date"].dt.strftime("%Y%m%d")},
        {"timestamp": "time", "local time": LOG["date"].dt.time},
        {"bought": "date", "delivered": LOG["date"] + pd.Timedelta(days=3)},
    ],
)
def test_times(columns, saved):
    frame = picked(user="user", item="item", **columns)
    for source in (frame, saved(frame), saved(frame, "a.xlsx")):
        assert rs.read(source).events.time.tolist() == LOG["time"].tolist()


@pytest.mark.parametrize(
    ("columns", "is_liked"),
    [
        ({"rating": [5, 1]}, False),
        ({"rating": [1, 5]}, True),
        ({"rating": [1, 5], "time": [2, 1]}, False),
        ({"rating": [1, 5], "time": [1, 1]}, False),
        ({"rating": [5, 1], "step": [2, 1]}, True),
        ({"event": ["dislike", "like"]}, True),
        ({"event": ["dislike", "view"]}, False),
    ],
)
def test_the_latest_rating_counts(columns, is_liked):
    frame = pd.DataFrame({"user": "u", "item": "a", **columns})
    others = frame.assign(user=["v", "w"])
    data = rs.read(pd.concat([frame, others]))
    rows = data.to_frame().query("user == 'u'")
    assert (rows["rating"] >= data.report.min_rating).tolist() == [is_liked]
    assert data.report.dropped["overruled by the latest rating"] == 1


@pytest.mark.parametrize(
    ("types", "is_liked"),
    [
        (["dislike", "like"], True),
        (["dislike", "view"], False),
        (["view", "dislike"], False),
        (["view", "dislike", "view"], False),
        (["view", "dislike", "like"], True),
    ],
)
def test_types_of_event_overrule_across_updates(types, is_liked):
    first, *later = (
        picked(LOG[:1], user=7, item="item", time=LOG["time"].max() + at).assign(event=kind)
        for at, kind in enumerate(types)
    )
    log = picked(user="user", item="item", time="time").assign(event="view")
    model = rs.fit(rs.Popular(), pd.concat([log, first]))
    for rows in later:
        model = model.update(rows)
    pair = 7, LOG["item"][0]
    assert (pair in pairs(model.data), pair in pairs(model.data, True)) == (is_liked, not is_liked)
    assert model.update(log) is model


@pytest.mark.parametrize("month", [LOG["date"].dt.month, LOG["date"].dt.month_name()])
def test_a_date_in_three_columns(month, saved):
    dates = LOG["date"].dt
    frame = picked(user="user", item="item", year=dates.year, month=month, day=dates.day)
    for source in (frame, saved(frame)):
        assert rs.read(source).events.time.tolist() == (LOG["time"] // 86400 * 86400).tolist()


def test_the_busiest_user_may_be_0():
    users = np.repeat(np.arange(30), [40, *[10] * 29])
    assert len(rs.read({"user_id": users, "item_id": np.arange(330) % 50})) == 330


def test_an_update_that_rates_again_is_as_a_new_fit():
    first = picked(ALL, user="user", item="item", rating="stars", time="time")
    later = first[:12].assign(rating=6 - first["rating"], time=first["time"] + 10**8)
    updated = rs.fit(rs.EASE(l2=5), first).update(later)
    fitted = rs.fit(rs.EASE(l2=5), pd.concat([first, later]))
    for dislikes in (False, True):
        assert pairs(updated.data, dislikes) == pairs(fitted.data, dislikes)
    pd.testing.assert_frame_equal(updated.recommend(k=3), fitted.recommend(k=3), rtol=1e-3)


@pytest.mark.parametrize(
    ("first", "later", "said"),
    [
        (HISTORIES, "7 500\n", "layout = histories"),
        (HISTORIES, "user,item\n7,500\n", "layout = histories"),
        (BLOCKS, "500:\n7,5,2025-01-01\n8,1,2025-01-01\n", "layout = blocks"),
        (MATRIX.reset_index(), "user,Thing 500,Thing 501\n7,5,1\n", "layout = matrix"),
        (TABLES["items in a cell"], 'user,sku\n7,"SK-500, SK-500"\n', "layout = lists"),
        (TABLES["guests as 0"], "customer_id,product_id\n0,501\n7,500\n", "without '0'"),
        (TABLES["-1 for not rated"], "user,item,rating\n7,500,-1\n7,501,2\n", "-1 is not rated"),
        (TABLES["event types"], "user,item,event\n7,500,view\n7,501,hide\n", "event = 'event'"),
        (TEXTS["counts"], "7,500,1\n", "user = '1', item = '2'"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_a_saved_model_reads_later_files_alike(first, later, said, saved, tmp_path):
    assert said in str(rs.inspect(saved(first)))
    rs.fit(rs.Popular(), rs.read(saved(first))).save(tmp_path / "model")
    assert pairs(rs.load(tmp_path / "model").update(saved(later)).data) == pairs_in(LOG) | {
        (7, 500)
    }


ITEMS = LOG.drop_duplicates("item").reset_index(drop=True)


def titles(data):
    return data.catalogue.attributes_of(data.items)["title"].to_pylist()


@pytest.mark.parametrize(
    ("log", "items"),
    [
        ({"sku": "sku"}, {"Handle": ITEMS.index // 2, "Title": "name", "Variant SKU": "sku"}),
        ({"book_id": "item"}, {"book_id": ITEMS["item"] + 25, "id": "item", "title": "name"}),
        (
            {"asin": LOG["item"] * 9 + LOG["line"], "parent_asin": "item"},
            {"title": "name", "parent_asin": "item"},
        ),
        ({"item": "00" + LOG["item"].astype(str)}, {"item": "item", "title": "name"}),
        ({"item": "item"}, {"item": "00" + ITEMS["item"].astype(str), "title": "name"}),
    ],
)
def test_the_table_of_items_is_matched_by_its_values(log, items):
    data = rs.read(picked(user="user", **log), items=picked(ITEMS, **items))
    assert titles(data) == [f"Thing {str(item)[-3:]}" for item in data.items.to_list()]


def test_a_table_that_can_be_read_only_once_is_matched_too():
    items = picked(ITEMS, book_id=ITEMS["item"] + 25, id="item", title="name")
    data = rs.read(picked(user="user", book_id="item"), items=pa.table(items).to_reader())
    assert titles(data) == [f"Thing {item}" for item in data.items.to_list()]


def test_added_items_have_the_same_key():
    items = picked(ITEMS, book_id=ITEMS["item"] + 25, id="item", title="name")
    model = rs.fit(rs.Popular(), rs.read(picked(user="user", book_id="item"), items=items))
    model = model.update({"user": [1], "book_id": [9]}, items=items[:1].assign(id=9, title="New"))
    assert titles(model.data)[model.data.items.find([9])[0]] == "New"


@pytest.mark.parametrize(("shifts", "doubt"), [((8, 0), "either could be"), ((27, 28), "only 10%")])
def test_a_table_that_fits_badly_gets_a_question(shifts, doubt):
    items = picked(
        ITEMS, item=ITEMS["item"] + shifts[0], id=ITEMS["item"] + shifts[1], title="name"
    )
    with pytest.raises(rs.DataError, match=f"{doubt}.*--items-key"):
        rs.read(LOG[["user", "item"]], items=items)
    data = rs.read(LOG[["user", "item"]], items=items, items_key="id")
    assert set(data.catalogue.ids.to_list()) == set(items["id"])


def test_what_goes_with_the_user_is_no_item():
    with pytest.raises(rs.DataError, match="no item column"):
        rs.read(picked(customer_id="user", postcode=LOG["user"] % 25))


def test_a_matrix_without_a_header(saved):
    ratings = MATRIX.fillna(99).reset_index(drop=True)
    path = saved(
        pd.concat([MATRIX.count(axis=1).reset_index(drop=True), ratings], axis=1).to_csv(
            index=False, header=False
        )
    )
    with pytest.raises(rs.DataError, match="--layout matrix --no-header"):
        rs.read(path)
    data = rs.read(path, layout="matrix", header=False)
    assert {(user + 999, item + 498) for user, item in pairs(data)} == pairs_in(LOG)


def test_braces_around_an_id_stay():
    frame = picked(user="user", item="{" + LOG["sku"] + "}")
    assert set(rs.read(frame).items.to_list()) == set(frame["item"])


def test_a_reviews_title_is_no_items():
    frame = picked(user="user", item="item", title=np.resize(["Great", "Fine"], len(LOG)))
    assert rs.read(frame).catalogue is None


def test_options_keep_what_would_be_dropped():
    assert len(rs.read(SHOP, status_col="none")) == len(ALL)
    assert len(rs.read(SHOP, where="Financial Status=refunded")) == len(ALL) - len(LOG)
    for name, option in (("guests as 0", "guests"), ("undoing events", "event_col")):
        assert len(rs.read(TABLES[name], **{option: "none"})) == len(ALL)
    assert len(rs.read(TABLES["items in a cell"], layout="events")) == LOG["order"].nunique()
    assert len(rs.read(WITH_ZEROS, unrated="none")) == (LOG["line"] > 1).sum()
    with pytest.raises(rs.SettingError, match="did you mean 'matrix'"):
        rs.read(SHOP, layout="matrx")


@pytest.mark.parametrize("name", ["orders", "items in a cell", "guests as NULL", "line numbers"])
def test_a_long_file_is_judged_by_a_sample(name, saved, monkeypatch):
    for module in ("sample", "delimited"):
        monkeypatch.setattr(f"recsmith.io.{module}.RUNS", 3)
        monkeypatch.setattr(f"recsmith.io.{module}.RUN_ROWS", 20)
    for source in (TABLES[name], saved(TABLES[name])):
        assert pairs(rs.read(source)) == pairs_in(LOG)


def test_a_view_may_have_the_quantity_0():
    frame = picked(user="user", item="item", qty=LOG["line"] - 1).assign(event="view_item")
    assert len(rs.read(frame)) == len(LOG)


def test_hashed_orders_go_by_their_rows():
    hashes = LOG["order"].map(lambda order: hashlib.sha1(str(order).encode()).hexdigest())
    tests = [
        rs.split.last_basket(picked(user="user", item="item", order_id=each)).test
        for each in ("order", hashes)
    ]
    assert pairs(tests[0]) == pairs(tests[1])
