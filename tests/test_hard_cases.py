"""Forks, locked-down machines, Ctrl-C, and damaged input. The rest is in the contract suite."""

import gzip
import io
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from cases import CASES, outcome
from extremes import DAMAGE
from formulas import FORMULAS
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from samples import fit_any, planted_items, quick, random_log, run_python
from subjects import Recsmith

import recsmith as rs


@pytest.mark.parametrize("name", rs.MODELS)
def test_the_table_of_hard_cases(name):
    subject = Recsmith(name)
    found = {title: outcome(title, subject)[0] for title in CASES if "8 GB" not in title}
    refused = dict.fromkeys(["A NaN weight", "A truncated model"], "refused")
    without_formula = {} if name in FORMULAS else {"The closed form": "n/a"}
    if name == "next-item":  # with no times, a repeated row is a second click
        del found["Duplicate rows"]
    assert found == dict.fromkeys(found, "right") | refused | without_formula


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_extreme_files_are_read_or_refused_within_caps_on_memory_and_time():
    script = Path(__file__).with_name("extremes.py")
    printed = subprocess.run([sys.executable, script], capture_output=True, text=True).stdout
    endings = dict(line.split(" ", 1) for line in printed.splitlines())
    assert [name for name, ending in endings.items() if "FAILED" in ending] == []
    assert endings["many-keys.jsonl"] == "read 30000 users and 30000 items"
    assert endings["far-times.csv"] == endings["far-ratings.csv"] == "read 1 users and 1 items"
    assert all("is damaged" in endings[name] for name in DAMAGE)
    for name, cause in {
        "long-cell.csv": "longer than 4,096 KB",
        "quotes.csv": "unclosed quote",
        "one-line.csv": "No row ends",
        "nested.jsonl": "no user column among 'user.a'",
    }.items():
        assert cause in endings[name]


def test_a_condition_on_a_column_of_records_is_refused(log):
    data = rs.read(log, items=planted_items().assign(sizes=[{"width": 1}] * 60))
    with pytest.raises(rs.DataError, match="not single values"):
        rs.fit(rs.Popular, data).recommend(["u1"], where="sizes=1")


def test_ctrl_c_ends_the_command_inside_a_native_call_but_not_inside_a_write(tmp_path):
    result = run_python(
        """
        import os, pathlib, signal, time
        import recsmith.cli.main
        from recsmith.cli.process import run
        from recsmith.runtime.files import replacing

        def deaf():
            signal.signal(signal.SIGINT, lambda *_: None)
            with replacing(pathlib.Path("file")) as file:
                os.kill(os.getpid(), signal.SIGINT)
                time.sleep(1.6)
                file.write(b"whole")
            time.sleep(200)

        recsmith.cli.main.main = deaf
        run()
        """,
        cwd=tmp_path,
    )
    assert result.returncode == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "whole")]


def test_no_kernel_hands_back_an_array_where_ctrl_c_would_crash_numba(log, tmp_path):
    """In a process of its own, since Numba looks the function up only once."""
    log.to_csv(tmp_path / "log.csv", index=False)
    result = run_python(
        """
        import numba, numpy as np, recsmith as rs

        handed, unpickle = [], numba.core.serialize._numba_unpickle
        numba.core.serialize._numba_unpickle = lambda *a: handed.append(a) or unpickle(*a)
        sparse = rs.EASE(solver="sparse", trend=1)
        for model in sparse, rs.SLIM(neighbours=5), rs.IALS(), rs.UserKNN(), rs.Blend():
            fitted = rs.fit(model, "log.csv").update({"user": ["u1"], "item": ["new"]})
            fitted.recommend(["u1", "u2"], [["i1"], []], exclude={"u1": ["i2"]}, reasons=1)
        print(len(handed))
        numba.njit(lambda: np.zeros(1))()
        print(len(handed) > 0)
        """,
        cwd=tmp_path,
    )
    assert result.stdout.split() == ["0", "True"], result.stderr


def test_with_one_thread_no_library_has_a_larger_pool(tmp_path):
    random_log(300, 90, 4000).to_csv(tmp_path / "log.csv", index=False)
    result = run_python(
        """
        import contextlib, sys
        from recsmith.cli.process import run

        sys.argv[1:] = "fit log.csv --model ials --out model --threads=1".split()
        with contextlib.suppress(SystemExit):
            run()
        import pyarrow, threadpoolctl
        print({pyarrow.cpu_count(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())})
        """,
        cwd=tmp_path,
    )
    assert result.stdout == "{1}\n", result.stderr


def test_a_forked_child_fits_and_answers_as_its_parent_did():
    result = run_python(f"""
        import multiprocessing, sys
        sys.path.insert(0, {str(Path(__file__).parent)!r})
        from samples import random_log
        import recsmith as rs

        log = random_log(3000, 900, 40_000).assign(step=range(40_000))
        models = [rs.EASE(), rs.IALS(epochs=2), rs.CDAE(epochs=1)]
        models.append(rs.SequenceTower(epochs=1, factors=8))

        def answer(model):
            return rs.fit(model, log).recommend(k=1)["score"].mean()

        here = list(map(answer, models))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            there = pool.map_async(answer, models).get(100)
        assert all(abs(a - b) < 0.02 * abs(a) for a, b in zip(here, there)), (here, there)
    """)
    assert result.returncode == 0, result.stderr


def test_it_works_with_no_home_and_no_folder_to_cache_in(tmp_path):
    shutil.copytree(
        Path(rs.__file__).parent,
        tmp_path / "recsmith",
        ignore=shutil.ignore_patterns("__pycache__"),
    )
    for folder in [each.parent for each in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()  # a file in its way stops root too
    nowhere = str(tmp_path / "recsmith" / "py.typed" / "home")
    result = run_python(
        """
        import recsmith as rs
        log = {"user": [1, 1, 2], "item": [1, 2, 1]}
        print(rs.__file__, rs.fit(rs.Popular, log).recommend([2])["item"].tolist())
        """,
        env={"PYTHONPATH": str(tmp_path), "HOME": nowhere, "PATH": os.environ["PATH"]},
    )
    assert result.stdout.split() == [str(tmp_path / "recsmith" / "__init__.py"), "[2]"], (
        result.stderr
    )


@pytest.mark.parametrize("command", ["fit --model cdae --set epochs=100000", "compare --budget 1h"])
def test_ctrl_c_stops_a_job_and_leaves_nothing_half_written(tmp_path, command):
    random_log(3000, 900, 40_000).to_csv(tmp_path / "log.csv", index=False)
    arguments = [sys.executable, "-m", "recsmith", *command.split(), "log.csv", "--out", "out"]
    with subprocess.Popen(
        arguments,
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as job:
        next(line for line in job.stderr if line.startswith("Data:"))
        time.sleep(3)
        job.send_signal(signal.SIGINT)
        assert "Traceback" not in job.communicate(timeout=60)[1]
    assert job.returncode in (130, -signal.SIGINT)  # a shell shows both as 130
    assert not [*tmp_path.rglob("*.json"), *tmp_path.rglob("arrays-*")]


EDITS = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 6),
        st.binary(max_size=3)
        | st.sampled_from([b'"', b",", b"\n", b"\r", b"-", b"e9", b"\0", b"["]),
    ),
    min_size=1,
    max_size=3,
)


def edited(content, edits):
    for place, cut, inserted in edits:
        at = int(place * len(content))
        content = content[:at] + inserted + content[at + cut :]
    return content


@pytest.fixture(scope="module")
def files(log):
    small = log[:30].assign(rating=[5, 4, 2] * 10)
    small.to_parquet(parquet := io.BytesIO())
    small.to_excel(sheet := io.BytesIO(), index=False)
    text = small.to_csv(index=False).encode()
    return {
        "log.csv": text,
        "log.csv.gz": gzip.compress(text, mtime=0),
        "log.jsonl": small.to_json(orient="records", lines=True).encode(),
        "log.parquet": parquet.getvalue(),
        "log.xlsx": sheet.getvalue(),
    }


@settings(max_examples=400)
@given(
    st.sampled_from(["log.csv", "log.csv", "log.csv.gz", "log.jsonl", "log.parquet", "log.xlsx"]),
    EDITS,
)
def test_a_damaged_log_gives_our_error_or_accounts_for_every_row(
    files, tmp_path_factory, name, edits
):
    (path := tmp_path_factory.getbasetemp() / name).write_bytes(edited(files[name], edits))
    try:
        data = rs.read(path)
    except rs.RecsmithError:
        return
    assert data.report.kept == len(data) > 0
    assert len(rs.fit(rs.Popular, data).recommend(["nobody"])) == min(10, len(data.items))


@settings(max_examples=150)
@given(EDITS)
def test_a_damaged_items_table_gives_our_error_or_a_model(log, tmp_path_factory, edits):
    table = planted_items(12).assign(tags="a|b", vector="[0.5, 1.5, 2.0]").to_csv(index=False)
    (path := tmp_path_factory.getbasetemp() / "items.csv").write_bytes(
        edited(table.encode(), edits)
    )
    try:
        fitted = rs.fit(rs.ContentKNN, rs.read(log, items=path))
    except rs.RecsmithError:
        return
    assert len(fitted.recommend(["u1"])) == 10


@pytest.fixture(scope="module")
def saved(log, tmp_path_factory):
    model = rs.Blend(members=[rs.EASE(), quick(rs.TwoTower)], weights=[1, 1])
    fitted = fit_any(model, rs.read(log, items=planted_items()))
    fitted.save(folder := tmp_path_factory.mktemp("saved") / "model")
    return folder, fitted.recommend(["u1", "nobody"])


@settings(max_examples=200)
@given(st.integers(0, 200), EDITS)
def test_a_damaged_model_gives_our_error_or_the_same_lists(saved, which, edits):
    folder, expected = saved
    arrays = sorted(folder.glob("arrays-*/*"))
    path = arrays[which] if which < len(arrays) else folder / "model.json"
    whole = path.read_bytes()
    path.write_bytes(edited(whole, edits))
    try:
        assert_frame_equal(rs.load(folder).recommend(["u1", "nobody"]), expected)
    except rs.StoreError:
        pass
    finally:
        path.write_bytes(whole)


def test_a_large_file_is_read_through_once_it_has_been_touched(data, tmp_path, monkeypatch):
    monkeypatch.setattr("recsmith.store.tree.LARGE_BYTES", 1000)
    rs.fit(rs.EASE, data).save(tmp_path / "model")
    largest = max(tmp_path.glob("model/arrays-*/*"), key=lambda path: path.stat().st_size)
    assert (
        len(rs.load(shutil.copytree(tmp_path / "model", tmp_path / "copy")).recommend("u1")) == 10
    )
    before = largest.stat()
    time.sleep(0.02)  # file times move in ticks
    largest.write_bytes(largest.read_bytes()[:-1] + b"\x01")
    os.utime(largest, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(rs.StoreError, match=largest.name):
        rs.load(tmp_path / "model")
