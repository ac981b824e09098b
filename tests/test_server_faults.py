"""The server while its folder is overwritten, under load, and when it is told to stop."""

import asyncio
import errno
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager

import httpx
import psutil
import pytest
from fastapi.testclient import TestClient

import recsmith as rs
from recsmith.server import answers, middleware, queues, schemas
from recsmith.server.app import create_app

pytestmark = pytest.mark.skipif(os.name != "posix", reason="signals and unlinked mappings")
USERS = [f"u{n % 240}" for n in range(1000)]


@pytest.fixture(scope="module")
def built(log, tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    for model in (rs.EASE(), rs.IALS(factors=3)):
        rs.fit(model, log).save(folder / model.name)
    return folder


@pytest.fixture
def served(built, tmp_path):
    return shutil.copytree(built / "ease", tmp_path / "served")


@pytest.fixture
def client(served):
    with TestClient(create_app(served), base_url="http://localhost") as client:
        yield client


@contextmanager
def running(folder, workers):
    """The process, a client, and the folder that the process takes for its temporary one."""
    (scratch := folder.parent / "scratch").mkdir()
    command = [sys.executable, "-m", "recsmith", "serve", folder, "--port", "0"]
    with subprocess.Popen(
        [*command, "--workers", str(workers)],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
    ) as process:
        try:
            url = next(m[0] for line in process.stderr if (m := re.search(r"http://\S+", line)))
            with httpx.Client(
                base_url=url, timeout=60, headers={"connection": "close"}, trust_env=False
            ) as web:
                yield process, web, scratch
        finally:
            process.terminate()


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("workers", [1, 2])
def test_it_answers_while_its_folder_is_cut_short_and_copied_over(workers, built, served):
    with running(served, workers) as (_, web, scratch):

        def ask():
            return [web.post("/recommend", json={"user": "u1"}).json()["items"] for _ in range(8)]

        for file in served.rglob("*.*"):  # before any worker has started
            os.truncate(file, 0)
        expected = rs.load(built / "ease").recommend("u1")[["item", "score"]].to_dict("records")
        assert ask() == [expected] * 8
        shutil.copytree(built / "ease", served, dirs_exist_ok=True)
        shutil.copy(built / "ials" / "model.json", served)
        wait_until(lambda: web.get("/health").json()["refused"])
        assert ask() == [expected] * 8
        shutil.copytree(built / "ials", served, dirs_exist_ok=True)
        wait_until(lambda: {web.get("/health").json()["model"] for _ in range(20)} == {"ials"})
        assert len(list(scratch.rglob("arrays-*"))) == (workers > 1)


def test_a_refusal_names_the_served_folder_and_is_retried_ever_less(served, built, monkeypatch):
    reloader, loads = create_app(served).state.reloader, []
    shutil.copy(built / "ials" / "model.json", served)
    with pytest.raises(rs.StoreError, match=f"at {served} is damaged"):
        create_app(served)
    monkeypatch.setattr("recsmith.server.reloader.load_copy", lambda *_: loads.append(1) or 1 / 0)
    for step in range(400):
        monkeypatch.setattr(time, "monotonic", lambda step=step: step / 4)
        reloader.poll()
    assert 5 < len(loads) < 12


def test_with_no_room_for_a_copy_it_serves_in_place_and_says_so(served, monkeypatch, caplog):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shutil, "copyfile", full)
    assert create_app(served).state.reloader.served.model.name == "ease"
    assert "No space left" in caplog.text


@pytest.fixture
def blocked_batches(monkeypatch):
    """Batches hold their thread until this event is set."""
    release, usual = threading.Event(), answers.batch
    monkeypatch.setattr(answers, "batch", lambda *given: release.wait(60) and usual(*given))
    yield release
    release.set()


@pytest.mark.parametrize("limit", ["count", "bytes", "wait"])
def test_large_requests_are_shed_and_delay_no_others(limit, blocked_batches, client, monkeypatch):
    body = json.dumps({"users": USERS}).ljust(200_000)
    if limit == "count":
        monkeypatch.setitem(queues.MAX_QUEUED, schemas.Cost.LARGE, 2)
    elif limit == "bytes":
        monkeypatch.setattr(middleware, "MAX_HELD_BYTES", 2 * len(body))
    with ThreadPoolExecutor(6) as pool:
        sent = [pool.submit(client.post, "/recommend/batch", content=body) for _ in range(6)]
        if limit == "wait":
            wait_until(lambda: client.app.state.queues._n_queued[schemas.Cost.LARGE] == 6)
        else:
            wait_until(lambda: sum(each.done() for each in sent) == 4)
        assert client.get("/health").is_success
        for more in ({}, {"allow": ["i1"] * 5000}, {"reasons": 1}):
            assert client.post("/recommend", json={"user": "u1", **more}).is_success
        if limit == "wait":
            monkeypatch.setattr(queues, "now", lambda: float("inf"))
        blocked_batches.set()
        shed = [r for each in as_completed(sent) if not (r := each.result()).is_success]
    expected = [(503, "1")] * (5 if limit == "wait" else 4)
    assert [(each.status_code, each.headers["retry-after"]) for each in shed] == expected
    assert client.post("/recommend/batch", content=body).is_success


def test_an_ordinary_burst_is_answered(client):
    def ask(user):
        return client.post("/recommend", json={"user": user, "reasons": 2}).status_code

    with ThreadPoolExecutor(64) as pool:
        assert set(pool.map(ask, USERS[:128])) == {200}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/recommend", {"user": "u1", "reasons": 1}),
        ("/recommend", {"user": "u1", "diversity": 0.5}),
        ("/recommend/batch", {"histories": [["i1"]]}),
        ("/search", {"text": "i"}),
    ],
    ids=str,
)
def test_too_much_work_is_refused(path, body, client, monkeypatch):
    monkeypatch.setattr("recsmith.server.app.MAX_WORK_SECONDS", -1)
    response = client.post(path, json=body)
    assert (response.status_code, "lower k" in response.text) == (422, True)
    described = client.get("/openapi.json").json()["paths"][path]["post"]["responses"]
    assert described.keys() >= {"408", "422", "503"}


def test_a_batch_in_chunks_is_the_same(client, monkeypatch):
    histories = [["i1", "x"], [], ["i2", "i3", "y", "x"], ["i4"]]
    bodies = {"histories": histories}, {"histories": histories, "users": USERS[:4]}
    whole = [client.post("/recommend/batch", json=body).json() for body in bodies]
    monkeypatch.setattr(answers, "HISTORY_ITEMS_AT_ONCE", 2)
    assert [client.post("/recommend/batch", json=body).json() for body in bodies] == whole


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("limit", "value", "pause", "status"),
    [
        ("MAX_STALL_SECONDS", 0.01, 60, 408),
        ("MAX_UPLOAD_SECONDS", 0.01, 0.01, 408),
        ("MAX_BODY_BYTES", 50, 0, 413),
    ],
)
async def test_a_body_in_pieces_is_limited(
    limit, value, pause, status, served, monkeypatch, anyio_backend
):
    async def pieces():
        for _ in range(10):
            yield b" " * 10
            await asyncio.sleep(pause)

    monkeypatch.setattr(middleware, limit, value)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(create_app(served))) as web:
        response = await web.post("http://localhost/recommend", content=pieces())
    assert (response.status_code, list(response.json())) == (status, ["detail"])


@pytest.mark.parametrize(("workers", "stuck"), [(1, False), (2, False), (2, True)])
def test_sigterm_ends_it_whatever_its_clients_and_workers_do(workers, stuck, served):
    with running(served, workers) as (process, web, scratch), ExitStack() as stack:

        def send(path, body, n_held_back=0):
            link = stack.enter_context(socket.create_connection(("127.0.0.1", web.base_url.port)))
            head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
            link.sendall((head + body[: len(body) - n_held_back]).encode())
            return link

        assert web.get("/health").is_success
        stalled, late = (send("/recommend", '{"user": "u1"}', 1) for _ in range(2))
        for _ in range(3):  # these answers are never read
            send("/recommend/batch", json.dumps({"users": USERS, "k": 100}))
        assert web.get("/health").is_success
        children = psutil.Process(process.pid).children()
        if stuck:
            children = [each for each in children if "spawn_main" in " ".join(each.cmdline())]
            children[0].send_signal(signal.SIGSTOP)
        process.terminate()
        if not stuck:
            time.sleep(0.7)
            late.sendall(b"}")
            assert (late.recv(12), stalled.recv(12)) == (b"HTTP/1.1 200", b"HTTP/1.1 503")
        process.wait(9)
        process.stderr.read()  # ends only once every worker has
        assert list(scratch.iterdir()) == []
