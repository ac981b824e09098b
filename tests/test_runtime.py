import os
import subprocess
import sys

import numba
import pytest
from numba.extending import overload
from samples import run_python

import recsmith as rs
from recsmith.runtime import clock, memory
from recsmith.runtime.executor import SERIAL
from recsmith.runtime.terminal import aligned


@pytest.mark.parametrize(
    ("membership", "folder", "names"),
    [
        ("0::/jobs/ours", "jobs", ("memory.max", "memory.current", "inactive_file")),
        (
            "4:memory:/jobs/ours",
            "memory/jobs",
            ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
        ),
    ],
)
def test_a_limit_on_a_parent_cgroup_counts(membership, folder, names, tmp_path, monkeypatch):
    (tmp_path / folder / "ours").mkdir(parents=True)
    (tmp_path / "membership").write_text(f"7:cpu:/\n{membership}\n")
    for name, text in (
        (names[0], "1000\n"),
        (names[1], "700\n"),
        ("memory.stat", f"{names[2]} 100\n"),
    ):
        (tmp_path / folder / name).write_text(text)
    monkeypatch.setattr(memory, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "CGROUP_MEMBERSHIP", tmp_path / "membership")
    assert memory.available_bytes() == 400


@pytest.mark.skipif(sys.platform != "linux", reason="the limit is read on Linux")
def test_200_000_items_under_a_ulimit_are_refused_by_exact_ease_and_fitted_by_auto():
    result = run_python("""
        import resource, numpy as np, recsmith as rs
        resource.setrlimit(resource.RLIMIT_AS, (8 << 30, 8 << 30))
        events = np.arange(400_000)
        data = rs.read({"user": events // 4, "item": events % 200_000})
        try:
            rs.fit(rs.EASE(solver="exact"), data)
        except rs.TooLargeError as error:
            print(error)
        print(sorted(rs.fit(rs.EASE(), data).recommend(histories=[[8]], k=3)["item"]))
    """)
    assert "solver=sparse" in result.stdout, result.stderr
    assert "[9, 10, 11]" in result.stdout


@pytest.mark.parametrize(
    ("budget", "seconds"), [("5m", 300), ("90s", 90), ("1.5h", 5400), (20, 20), ("2 min", 120)]
)
def test_budgets(budget, seconds):
    assert clock.parse_duration(budget) == seconds


@pytest.mark.parametrize("budget", ["soon", "-5m", "0", "5 weeks"])
def test_bad_budgets(budget):
    with pytest.raises(rs.SettingError):
        clock.parse_duration(budget)


def test_a_hopeless_loop_is_given_up_long_before_its_limit(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])
    with pytest.raises(clock.OutOfTimeError):
        for _ in SERIAL.within(100).loop(range(1000)):
            now[0] += 1
    assert now[0] < 5


def test_compiling_counts_against_no_time_limit(monkeypatch):
    """On a clock that moves only while a kernel compiles."""
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])

    def marker():
        raise NotImplementedError

    @overload(marker)
    def slow_to_compile():
        now[0] += 100
        return lambda: 1

    executor = SERIAL.within(10)
    numba.njit(lambda: marker())()
    assert now[0] >= 100
    assert executor.seconds_left() == pytest.approx(10)


def test_text_cannot_drive_the_terminal():
    assert aligned([["title", "n"], ["\x1b[2J\n", "1"]]) == "title      n\n\\x1b[2J\\n  1"


def test_models_fit_and_recommend_with_numba_switched_off():
    result = run_python(
        """
        import recsmith as rs
        log = {"user": [n // 4 for n in range(120)], "item": [n * n % 23 for n in range(120)]}
        for model in (
            rs.Popular(), rs.EASE(), rs.EASE(solver="sparse"), rs.ItemKNN(), rs.UserKNN(),
            rs.RP3Beta(), rs.SLIM(), rs.IALS(factors=2), rs.PureSVD(factors=2),
        ):
            print(*rs.fit(model, log).recommend([1], k=2)["item"])
        """,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    assert len(result.stdout.split()) == 18, result.stderr


def test_a_csv_of_numbers_is_read_with_numba_switched_off(tmp_path):
    rows = "".join(f"{1000 + n // 4},{70_000 + n % 9},{1_700_000_000 + n}\n" for n in range(40))
    (tmp_path / "log.csv").write_text("user,item,time\n" + rows)
    code = """
        import recsmith as rs
        data = rs.read("log.csv")
        print(sorted(map(int, data.items.to_list())), data.events.time.max())
    """
    off = run_python(code, cwd=tmp_path, env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert off.stdout == f"{list(range(70_000, 70_009))} 1700000039.0\n", off.stderr


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_any_title_is_printed_whatever_the_code_page(log, tmp_path):
    items = {"item": [f"i{n}" for n in range(60)], "title": ["緑茶"] * 60}
    rs.fit(rs.Popular(), rs.read(log, items=items)).save(tmp_path)
    command = [sys.executable, "-m", "recsmith", "recommend", tmp_path, "--user", "u1", "--k", "1"]
    env = os.environ | {"PYTHONIOENCODING": "cp1252"}
    assert "緑茶" in subprocess.check_output(command, env=env).decode("utf-8")
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "wb") as out:
        subprocess.run(command, env=env, stdout=out, check=True)
        assert rb"\u7dd1\u8336" in shown.read(4096)


def test_an_inner_time_limit_cannot_outlast_an_outer_one():
    outer = SERIAL.within(10)
    assert outer.within(1000).deadline == outer.deadline > outer.within(0).deadline
