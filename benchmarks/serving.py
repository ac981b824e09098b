"""Serving, beside Cornac's server with the same model. The load is on loopback, and bounded.

    python benchmarks/serving.py [throughput] [swaps] [start] [index] [update]

Needs Linux, wrk and RECSMITH_DATA. A server gets one core and the load another.
"""

import asyncio
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import psutil
from datasets import generated, real_part
from peers import HERE, WORK, python_of

import recsmith as rs

USERS, SECONDS, SWAPPED_REQUESTS = 6034, 8, 100_000
OURS = 'wrk.format("POST", "/recommend", nil, \'{"k": 10, "user": \' .. user .. "}")'
CORNAC = 'wrk.format("GET", "/recommend?k=10&remove_seen=true&uid=" .. user)'


def ask(port, path="/recommend", body='{"user": 1}'):
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST" if body else "GET", path, body)
    return connection.getresponse().status


@contextmanager
def started(command, ready=ask, pinned=True, **variables):
    """Yields the port, the process, and the seconds until its first answer."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [*["taskset", "-c", "0"] * pinned, *(str(each).format(port=port) for each in command)]
    begun, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=quiet, stderr=quiet
    ) as server:
        try:
            while server.poll() is None and time.perf_counter() < begun + 60:
                with suppress(ConnectionError):
                    if ready(port) == 200:
                        break
                time.sleep(0.01)
            else:
                raise RuntimeError(f"{command} did not start")
            yield port, psutil.Process(server.pid), time.perf_counter() - begun
        finally:
            server.terminate()


def ours(folder, **options):
    return started(
        [sys.executable, "-m", "recsmith", "serve", folder, "--port", "{port}"], **options
    )


def load(port, request, seconds=SECONDS):
    """Requests a second, their number, and how many failed."""
    script = WORK / "load.lua"
    script.write_text(
        f"function request() local user = math.random(0, {USERS - 1}) return {request} end"
    )
    command = [
        "taskset",
        "-c",
        "1",
        "wrk",
        "-t1",
        "-c8",
        f"-d{seconds}s",
        "-s",
        script,
        f"http://127.0.0.1:{port}",
    ]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    failed = re.findall(r"\d+", " ".join(re.findall(r"(?:Socket errors|responses):(.*)", text)))
    rate = re.search(r"Requests/sec:\s+(\S+)", text)[1]
    count = re.search(r"(\d+) requests", text)[1]
    return float(rate), int(count), sum(map(int, failed))


async def latencies(port, rate, connections=16, users=range(USERS)):
    """Each request is timed from when it was due, so a stall counts against all that it delays."""
    begun, taken = time.perf_counter() + 0.1, []

    async def client(first):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for number in range(first, int(rate * SECONDS), connections):
            due, body = begun + number / rate, f'{{"user": {users[number % len(users)]}}}'
            await asyncio.sleep(due - time.perf_counter())
            head = f"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
            writer.write(f"{head}\r\n\r\n{body}".encode())
            length = re.search(rb"content-length: (\d+)", await reader.readuntil(b"\r\n\r\n"))[1]
            await reader.readexactly(int(length))
            taken.append(time.perf_counter() - due)
        writer.close()

    await asyncio.gather(*map(client, range(connections)))
    return taken


def saved_ease(l2=500):
    rs.fit(rs.EASE(l2=l2), real_part("ml-1m", "train")).save(WORK / "served")
    return WORK / "served"


def throughput():
    with ours(saved_ease()) as (port, _, _):
        rate, _, failed = load(port, OURS)
        p99 = np.quantile(asyncio.run(latencies(port, rate / 2)), 0.99)
    print(
        f"recsmith: {rate:,.0f} a second, {failed} failed; p99 {1000 * p99:.1f} ms at half of that"
    )
    python, folder = python_of("cornac"), WORK / "cornac-ease"
    shutil.rmtree(folder, ignore_errors=True)
    subprocess.run(
        [python, HERE / "workers" / "with_cornac.py", real_part("ml-1m", "train"), folder],
        check=True,
    )
    command = [python, "-m", "gunicorn", "--bind", "127.0.0.1:{port}", "cornac.serving.app:app"]
    model = {"MODEL_PATH": str(folder / "EASE"), "MODEL_CLASS": "cornac.models.EASE"}
    with started(command, lambda port: ask(port, "/recommend?uid=1&k=1", None), **model) as (
        port,
        _,
        first,
    ):
        theirs, _, failed = load(port, CORNAC)
    print(
        f"Cornac: {theirs:,.0f} a second, {failed} failed ({rate / theirs:.1f}x); started in "
        f"{first:.1f} s"
    )


def swaps():
    models = [rs.fit(rs.EASE(l2=l2), real_part("ml-1m", "train")) for l2 in (200, 900)]
    done, saves = threading.Event(), []

    def swap():
        while not done.wait(0.7):
            saves.append(models[len(saves) % 2].save(WORK / "served"))

    with ours(saved_ease()) as (port, server, _):
        (swapper := threading.Thread(target=swap)).start()
        total, failures, sizes = 0, 0, []
        while total < SWAPPED_REQUESTS and len(sizes) < 40:
            _, count, failed = load(port, OURS, 4)
            total, failures, memory = total + count, failures + failed, server.memory_info()
            sizes.append(f"{(memory.rss - memory.shared) / 1e6:.1f}")
        done.set()
        swapper.join()
        mapped = {Path(m.path).parent for m in server.memory_maps() if "arrays-" in m.path}
    print(
        f"{total:,} requests over {len(saves)} swaps: {failures} failed; {len(mapped)} model mapped"
    )
    print(f"The server's own MB, every 4 s: {', '.join(sizes)}")


def large():
    """iALS on a generated log of a million items."""
    if not (WORK / "million").exists():
        log = generated(500_000, 1_000_000, 10_000_000)
        rs.fit(rs.IALS(epochs=4), log).save(WORK / "million")
    return WORK / "million"


def start():
    for folder in (saved_ease(), large()):
        times = []
        for _ in range(5):
            with ours(folder, pinned=False) as (_, _, seconds):
                times.append(seconds)
        size = sum(file.stat().st_size for file in folder.rglob("*")) / 1e6
        print(f"First answer from a model of {size:,.0f} MB: {np.median(times):.2f} s")


def timed(work):
    begun = time.perf_counter()
    return work(), time.perf_counter() - begun


def index():
    exact = rs.load(large())
    indexed, seconds = timed(exact.indexed)
    print(f"Built in {seconds:.0f} s, with a measured recall of {indexed.index_recall:.3f}")
    users = exact.users.to_list()[-2000:]  # not those on whom it was measured
    (truth, slow), (found, quick) = (
        timed(lambda m=m: m.recommend(users)) for m in (exact, indexed)
    )
    recall = len(found.merge(truth, on=["user", "item"])) / len(truth)
    print(
        f"2,000 users: {slow:.2f} s against {quick:.2f} s ({slow / quick:.1f}x); recall "
        f"{recall:.3f}"
    )
    slow, quick = (
        timed(lambda m=m: [m.recommend([u]) for u in users[:200]])[1] for m in (exact, indexed)
    )
    print(f"One user: {5 * slow:.1f} ms against {5 * quick:.2f} ms ({slow / quick:.1f}x)")


def update():
    log, rng = generated(50_000, 10_000, 2_500_000), np.random.default_rng(0)
    fitted = rs.fit(rs.EASE, log)
    news = {
        "user": np.repeat(log["user"].unique()[:100], 5),
        "item": rng.integers(10_020, size=500),
    }
    updated, quick = min(
        (timed(lambda: fitted.update(news)) for _ in range(2)), key=lambda pair: pair[1]
    )
    whole, slow = timed(lambda: rs.fit(rs.EASE, replace(updated.data)))
    error = np.abs(updated.ranker.scorer.weights - whole.ranker.scorer.weights).max()
    print(
        f"Update {quick:.2f} s, refit {slow:.2f} s ({slow / quick:.1f}x); weights differ "
        f"by {error:.1g}"
    )


if __name__ == "__main__":
    for job in (throughput, swaps, start, index, update):
        if job.__name__ in (sys.argv[1:] or [job.__name__]):
            job()
