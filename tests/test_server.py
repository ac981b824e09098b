"""The HTTP server: in this process, and as a real one on loopback."""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import planted_items, quick, run_python

import recsmith as rs
from recsmith.server import schemas
from recsmith.server.app import create_app

NASTY = "<script>alert(1)</script><img src=x onerror=alert(2)> dog"


@pytest.fixture(scope="module")
def model(log):
    items = planted_items()
    items.loc[5, "title"] = NASTY
    return rs.fit(rs.EASE(l2=20), rs.read(log, items=items))


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("served") / "model")
    return folder


def client_of(folder, **options):
    return TestClient(create_app(folder, **options), base_url="http://localhost")


@pytest.fixture(scope="module")
def client(saved):
    return client_of(saved)


@contextmanager
def serving(folder, *flags):
    command = [sys.executable, "-m", "recsmith", "serve", folder, "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                found[0] for line in process.stderr if (found := re.search(r"http://\S+", line))
            )
        finally:
            process.terminate()


@pytest.mark.parametrize(
    "body",
    [
        {"user": "u1"},
        {"user": "nobody", "k": 3},
        {"history": ["i1", "what"]},
        {"user": "u1", "history": ["i2"], "exclude": ["i6"], "where": "price>12", "repeats": True},
        {"user": "u1", "allow": ["i1", "i2", "i3", "i7"], "cap": {"shelf": 1}, "diversity": 0.5},
    ],
    ids=str,
)
def test_answers_are_those_of_python(client, model, body):
    answer, options = client.post("/recommend", json=body).json(), dict(body)
    history = options.pop("history", None)
    lists = model.recommend(options.pop("user", None), history and [history], **options)
    assert answer["items"] == lists[["item", "score", "title"]].to_dict("records")
    assert (answer["fallback"], answer["unknown_items"]) == (
        lists["fallback"][0],
        lists.attrs.get("unknown_items", []),
    )


def test_the_other_routes(client, model):
    batch = client.post(
        "/recommend/batch", json={"users": ["u1", "nobody"], "k": 2, "reasons": 1}
    ).json()["lists"]
    expected = model.recommend("u1", k=2, reasons=1)
    assert [[r["item"] for r in each["reasons"]] for each in batch[0]["items"]] == expected[
        "reasons"
    ].tolist()
    assert [each["fallback"] for each in batch] == [False, True]
    similar = client.post("/similar", json={"item": "i1", "k": 3}).json()["items"]
    assert [each["item"] for each in similar] == model.similar("i1", 3)["item"].tolist()
    why = client.post("/explain", json={"user": "u1", "item": expected["item"][0]}).json()
    assert sum(each["contribution"] for each in why["contributions"]) == pytest.approx(
        expected["score"][0]
    )
    found = client.post("/search", json={"text": "TEA no1", "k": 100}).json()["items"]
    assert {each["title"] for each in found} == {"green tea leaves no1"}
    assert client.get("/health").json()["items"] == 60
    assert (
        'recsmith_request_seconds_count{path="/similar",status="200"}'
        in client.get("/metrics").text
    )
    described = client.get("/openapi.json").json()
    assert described["components"]["schemas"]["Recommend"]["properties"]["k"]["maximum"] == 1000
    assert set(re.findall(r'schemas/(\w+)"', json.dumps(described))) <= set(
        described["components"]["schemas"]
    )


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("/recommend", {}, 422, "a user, a history or both"),
        ("/recommend", {"user": 1, "k": 1001}, 422, "k: .* 1000"),
        ("/recommend", {"user": 1, "kk": 1}, 422, "kk: Extra"),
        ("/recommend", {"history": [1] * 10_001}, 422, "history: .* 10000"),
        ("/recommend", {"user": 1, "k": 500, "reasons": 1}, 422, "up to 200"),
        ("/recommend", {"user": 1, "where": "colour=red"}, 422, "no column 'colour'"),
        ("/recommend", {"user": "x" * 5_000_000}, 413, "4 MB"),
        ("/recommend/batch", {"users": [1] * 1001}, 422, "users: .* 1000"),
        ("/recommend/batch", {"users": [1], "histories": []}, 422, "one history a user"),
        ("/recommend/batch", {"users": ["x" * 200_000]}, 422, "users.0: .* 1000"),
        ("/similar", {"item": "what"}, 422, "'what'"),
        ("/similar", [], 422, "The body: .* an object"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_refusal_names_its_cause(client, path, body, status, cause):
    response = client.post(path, json=body)
    assert (response.status_code, bool(re.search(cause, response.json()["detail"]))) == (
        status,
        True,
    )


def test_a_body_is_refused_on_its_stated_length_alone(client):
    response = client.post("/search", content=b"{}", headers={"content-length": "5000000"})
    assert response.status_code == 413


@pytest.mark.parametrize("label", ["application/x-www-form-urlencoded", "text/plain"])
def test_a_body_is_json_whatever_its_label(client, label):
    response = client.post("/recommend", content='{"user": "u1"}', headers={"content-type": label})
    assert response.json() == client.post("/recommend", json={"user": "u1"}).json()


WORDS = st.sampled_from(
    ["u1", "i1", "price>1", "price>x", "title<3", "shelf~(", "shelf", "price", "", "\ud800", "\0"]
)
VALUES = st.recursive(
    WORDS
    | st.none()
    | st.booleans()
    | st.integers()
    | st.integers(0, 3)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=4,
)
FIELDS = st.sampled_from(
    [*schemas.Recommend.model_fields, "users", "histories", "item", "text", "basket"]
)
VALID = {
    "/recommend": {"user": "u1"},
    "/recommend/batch": {"histories": [["i1"]]},
    "/similar": {"item": "i1"},
    "/together": {"basket": ["i1"]},
    "/audience": {"item": "i1"},
    "/explain": {"user": "u1", "item": "i1"},
    "/search": {},
}


@settings(max_examples=600)
@given(
    st.sampled_from(sorted(VALID)),
    st.dictionaries(FIELDS, VALUES, max_size=2) | st.binary(max_size=20),
)
def test_no_input_gives_a_500(client, path, change):
    body = change if isinstance(change, bytes) else json.dumps(VALID[path] | change)
    assert client.post(path, content=body).status_code in (200, 422)


def test_only_loopback_is_open_without_a_token(saved, client, cli, monkeypatch):
    monkeypatch.setattr("recsmith.server.run._listening", None)  # whatever happens, nothing listens
    assert client.get("/health", headers={"host": "rebound.example"}).status_code == 403
    assert client_of(saved, local=False).get("/health", headers={"host": "shop.example"}).is_success
    guarded = client_of(saved, token="secret")
    assert (guarded.get("/metrics").status_code, guarded.get("/health").status_code) == (401, 200)
    assert "--token" in cli("serve", saved, "--host", "0.0.0.0").err
    assert "token must be" in cli("serve", saved, "--token", "").err


@pytest.mark.parametrize("path", VALID)
def test_every_query_needs_the_exact_token(saved, path):
    guarded = client_of(saved, token="secret")
    assert guarded.post(path, content=b"{").status_code == 401  # before the body is looked at
    statuses = [
        guarded.post(path, json=VALID[path], headers={"authorization": f"Bearer {t}"}).status_code
        for t in ("wrong", "secre", "secrets", "secret")
    ]
    assert statuses == [401, 401, 401, 200]
    described = guarded.get("/openapi.json").json()["paths"]
    assert described[path]["post"]["security"] == [{"token": []}]
    assert "security" not in described["/health"]["get"]


def test_a_damaged_model_is_refused_and_the_old_one_goes_on(model, log, tmp_path, caplog):
    model.save(folder := tmp_path / "model")
    client = client_of(folder)
    reloader = client.app.state.reloader
    before = client.post("/recommend", json={"user": "u1"}).json()
    rs.fit(rs.Popular, log).save(folder)
    next(folder.glob("arrays-*/*.npy")).write_bytes(b"damaged")
    reloader.poll()
    assert client.post("/recommend", json={"user": "u1"}).json() == before
    assert client.get("/health").json()["refused"]
    assert "is damaged" in caplog.text
    rs.fit(rs.Popular, log).save(folder)
    reloader.poll()
    assert client.get("/health").json().items() >= {"model": "popular", "refused": False}.items()


def test_putting_the_served_model_back_ends_a_refusal(model, tmp_path):
    model.save(folder := tmp_path / "model")
    client, manifest = client_of(folder), folder / "model.json"
    for content, refused in ((b"damaged", True), (manifest.read_bytes(), False)):
        manifest.write_bytes(content)
        client.app.state.reloader.poll()
        assert client.get("/health").json()["refused"] is refused


def test_workers_pick_up_new_models_with_no_failed_request(model, log, tmp_path):
    model.save(folder := tmp_path / "model")
    with (
        serving(folder, "--workers", "2") as address,
        httpx.Client(
            base_url=address, timeout=60, headers={"connection": "close"}, trust_env=False
        ) as web,
    ):

        def swap():
            for other in (rs.ItemKNN(), rs.IALS(factors=3), rs.Popular()):
                rs.fit(other, log).save(folder)
                while {web.get("/health").json()["model"] for _ in range(10)} != {other.name}:
                    time.sleep(0.05)

        with ThreadPoolExecutor(1) as pool:
            swapping, sizes = pool.submit(swap), []
            while not swapping.done():
                sizes.append(len(web.post("/recommend", json={"user": "u1"}).json()["items"]))
        swapping.result()
        assert set(sizes) == {10}
        assert (
            f'_count{{path="/recommend",status="200"}} {len(sizes)}.0' in web.get("/metrics").text
        )


def test_a_first_answer_needs_no_pandas_no_model_class_and_no_pytorch(log, tmp_path):
    rules = {"where": ["price>3", "shelf=@shelf"], "cap": {"shelf": 4}, "boost": {"price>9": 2}}
    rules |= {"exclude": ["i1"], "new_items": 1, "diversity": 0.2, "not_within_days": 3}
    data = rs.read(log, items=planted_items(68))
    rs.fit(quick(rs.MultVAE), data, rules=rules).save(tmp_path / "model")
    result = run_python(f"""
        import sys
        sys.modules["torch"] = None  # as where it is not installed
        from recsmith.server.app import create_app
        create_app({str(tmp_path / "model")!r})
        print(sorted({{"pandas", "recsmith.models"}} & sys.modules.keys()))
    """)
    assert result.stdout == "[]\n", result.stderr


def test_a_value_that_no_item_has_comes_with_the_nearest(client):
    answer = client.post("/recommend", json={"user": "u1", "where": "shelf!=aa"})
    assert answer.status_code == 422
    assert answer.json()["detail"] == "No row has 'aa' in 'shelf'; the nearest value is 'a'."
