"""Tables of items: several rows, several tables, added rows, and conditions on them."""

import pandas as pd
import pyarrow as pa
import pytest

import recsmith as rs
from recsmith.features.columns import Numbers
from recsmith.io.catalogue import merged, read_more
from recsmith.io.conditions import Condition

LOG = pd.DataFrame({"user": [1, 1, 2], "item": ["a", "b", "c"]})


def table(**columns):
    return rs.read(LOG, items=columns).catalogue


def cells(catalogue, name):
    return dict(zip(catalogue.ids.to_list(), catalogue.attributes[name].to_pylist(), strict=True))


def test_several_rows_for_an_item(caplog):
    long = "one two three four five six seven"
    items = table(
        item=["a", "b", "a", "a"],
        title=["Old", "B", "New", " "],
        tag=["funny", "sad", "dark|funny", None],
        brand=["x", "y", "x", "x"],
        price=[1, 2, 3, None],
        changed=["2024-01-01", "2024-01-01", "2024-02-01", None],
        review=[long, long, "more", None],
        vector=[[1.0], [2.0], [3.0], None],
    )
    assert {name: cells(items, name)["a"] for name in items.attributes.column_names} == {
        "title": "New",
        "tag": ["funny", "dark"],
        "brand": "x",
        "price": 3,
        "changed": "2024-02-01",
        "review": f"{long} more",
        "vector": [3.0],
    }
    assert items.kinds["tag"] == "tags" and "'tag'" in caplog.text


def test_several_tables_are_joined(tmp_path):
    for folder, text in {
        "x": "item,Name,photo\na,Tea,a.png\n",
        "y": "sku,name,photo,description\nb,Jam,b.png,sweet\na,,,hot\n",
    }.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "items.csv").write_text(text)
    tags = pd.DataFrame({"item": ["a", "c"], "tags": [["t", "u"], ["u"]]})
    items = rs.read(LOG, items=[tmp_path / "x/items.csv", tmp_path / "y/items.csv", tags]).catalogue
    assert cells(items, "title") == {"a": "Tea", "b": "Jam", "c": None}
    assert cells(items, "description") == {"a": "hot", "b": "sweet", "c": None}
    assert cells(items, "tags") == {"a": ["t", "u"], "b": None, "c": ["u"]}
    assert cells(items, "photo")["b"] == str(tmp_path / "y/b.png")


@pytest.mark.parametrize("is_read_alone", [False, True])
def test_added_rows_match_the_earlier_columns(is_read_alone):
    items = table(item=["a", "b"], title=["A", "B"], in_stock=[5, 5])
    rows = {"item": ["a"], "In Stock": [0], "description": ["Long"]}
    items = merged(
        items, table(**rows) if is_read_alone else read_more(rows, "item", "item", items)
    )
    assert cells(items, "in_stock") == {"a": 0, "b": 5}
    assert cells(items, "title") == {"a": "A", "b": "B"}
    assert cells(items, "description") == {"a": "Long", "b": None}


def test_titles_keep_their_column():
    items = table(item=["a"], description=["Tea"])
    rows = {"item": ["a"], "name": ["n"], "Description": ["Jam"]}
    assert cells(merged(items, read_more(rows, "item", "item", items)), "title") == {"a": "Jam"}


@pytest.mark.parametrize(
    ("first", "added", "expected"),
    [
        (["x"], ["y"], ["y"]),
        (["x"], ["y | z"], ["y", "z"]),
        (["x"], [float("nan")], None),
        ([1], [2], ["2"]),
        ("x", ["y", "z"], ["y", "z"]),
    ],
)
def test_values_are_added_to_lists(first, added, expected):
    items = table(item=["a"], tag=[first])
    more = read_more({"item": ["b"] * len(added), "tag": added}, "item", "item", items)
    assert cells(merged(items, more), "tag") == {"a": [str(first[0])], "b": expected}


def test_added_numbers_keep_the_decimal_mark():
    numbers = Numbers.learn(pa.chunked_array([["1,50", "2.500,00"]]), "price")
    unclear, clear = (numbers.encode(pa.chunked_array([[text]])) for text in ("1.200", "1200"))
    assert unclear.indices.tolist() == clear.indices.tolist()
    assert unclear.values.tolist() == clear.values.tolist()


TEXTS = pa.chunked_array([["Action|Comedy", "drama; action"], ["Action Hero", "War, Action", None]])
LISTS = pa.chunked_array([[["Action", "Comedy"], ["action"]], [["Action Hero"], ["War"], None]])


@pytest.mark.parametrize(
    ("column", "condition", "expected"),
    [
        (TEXTS, Condition("genres", "=", "action"), [1, 1, 0, 0, 0]),
        (TEXTS, Condition("genres", "!=", "Action"), [0, 0, 1, 1, 1]),
        (TEXTS, Condition("genres", "=", "Action", tagged=True), [1, 1, 0, 1, 0]),
        (TEXTS, Condition("genres", "=", "drama; action|"), [0, 1, 0, 0, 1]),
        (LISTS, Condition("genres", "!=", "Action"), [0, 0, 1, 1, 1]),
        (LISTS, Condition("genres", "~", "act"), [1, 1, 1, 0, 0]),
        (LISTS, Condition("genres", "=", ""), [0, 0, 0, 0, 1]),
    ],
)
def test_conditions_go_by_tag(column, condition, expected):
    assert condition.holds(column).tolist() == expected
    assert condition.unknown_value(column) is None


def test_the_nearest_value_is_named(caplog):
    for column in (TEXTS, LISTS):
        assert "'Comedy'" in Condition("genres", "!=", "Action|COMEDYS").unknown_value(column)
    many = pa.chunked_array([[f"sku-{n}" for n in range(50_000)]])
    assert "'sku-41234'" in Condition("sku", "=", "sku41234").unknown_value(many)
    log = LOG.assign(department="FUEL")
    model = rs.fit(rs.Popular(), rs.read(log, where="department!=FUELS"))
    model.update(log)
    assert caplog.text.count("the nearest value is 'FUEL'") == 1
