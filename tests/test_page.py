"""The page at `/`, in a real browser."""

import pytest
from playwright.sync_api import expect
from samples import planted_items, shop_log
from test_server import NASTY, serving

import recsmith as rs


@pytest.fixture(scope="module")
def model():
    items = planted_items(64)
    items.loc[5, "title"] = NASTY
    return rs.fit(rs.EASE(l2=20), rs.read(shop_log(), items=items))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("page") / "model")
    return folder


@pytest.fixture(scope="module")
def address(saved):
    with serving(saved, "--token", "secret") as address:
        yield address


def opened(page, address, width=360):
    page.set_viewport_size({"width": width, "height": 700})
    page.goto(address)
    page.get_by_label("Token").fill("secret")
    expect(page.locator("#found button")).to_have_count(10)


def ids(page, name):
    return expect(page.locator(f"#{name} li code"))


@pytest.mark.parametrize("width", [1200, 360])
def test_it_shows_every_list_with_ids_and_keeps_titles_as_text(address, model, page, width):
    opened(page, address, width)
    expect(page.locator("#recommend p")).to_contain_text("popular now")
    page.get_by_label("Search titles").fill("script")
    expect(page.locator("#found button")).to_have_count(1)
    page.locator("#found").get_by_role("button", name=NASTY).click()
    ids(page, "recommend").to_have_text(model.recommend(histories=[["i5"]])["item"].tolist())
    ids(page, "together").to_have_text(model.together([["i5"]])["item"].tolist())
    ids(page, "similar").to_have_text(model.similar("i5")["item"].tolist())
    expect(page.locator("#audience li")).to_have_text(model.audience("i5", 10)["user"].tolist())
    expect(page.locator("#recommend small").first).to_have_text(f"Because of {NASTY}")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.get_by_text("Rules", exact=True).click()
    page.get_by_label("Only items where").fill("shelf!=@shelf")
    page.keyboard.press("Enter")
    ids(page, "similar").to_have_text(model.similar("i5", where="shelf!=b")["item"].tolist())
    page.locator("#picked button").click()
    expect(page.locator("#recommend p")).to_contain_text("popular now")
    assert page.problems == []
    assert all(url.startswith(address) for url in page.asked)


def test_a_wrong_token_and_an_unknown_customer_are_named(address, page):
    page.goto(address)
    expect(page.locator("#error")).to_have_text("This server needs its token.")
    for wrong in ("secre", "sécret→"):
        page.get_by_label("Token").fill(wrong)
        expect(page.locator("#error")).to_have_text("That token is wrong.")
    opened(page, address)
    page.locator("#found button").first.click()
    page.get_by_label("A user's ID").fill("nobody")
    expect(page.locator("#stranger")).to_have_text("The model does not know the user nobody.")
    page.get_by_label("A user's ID").fill("u1")
    expect(page.locator("#stranger")).to_be_hidden()


def test_a_double_click_adds_one_item_and_the_keyboard_keeps_its_place(address, page):
    opened(page, address)
    page.locator("#found button").first.dblclick()
    expect(page.locator("#picked button")).to_have_count(1)
    page.get_by_label("Search titles").focus()
    for key in ("Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#picked button")).to_have_count(3)
    expect(page.locator("#found button")).to_have_count(10)
    expect(page.locator("#found button").first).to_be_focused()
    page.locator("#picked button").first.focus()
    for _ in range(3):
        page.keyboard.press("Enter")
    expect(page.locator("#picked button")).to_have_count(0)
    expect(page.get_by_label("Search titles")).to_be_focused()


def test_it_follows_a_new_model_and_shows_no_list_once_the_server_stops(model, page, tmp_path):
    model.save(tmp_path)
    with serving(tmp_path, "--token", "secret") as address:
        opened(page, address)
        page.get_by_label("A user's ID").fill("u1")
        ids(page, "recommend").to_have_text(model.recommend("u1")["item"].tolist())
        rs.fit(rs.Popular, model.data).save(tmp_path)
        expect(page.locator("#model")).to_contain_text("popular,", timeout=15_000)
    page.get_by_label("A user's ID").fill("u2")
    expect(page.locator("#recommend li")).to_have_count(0)
    page.locator("#audience").scroll_into_view_if_needed()
    expect(page.locator("#error")).to_have_text("The server does not answer.")
    expect(page.locator("#error")).to_be_in_viewport()
