"""Comet and MLflow, through their real clients, each in a network namespace of its own."""

import getpass
import json
import socket
import zipfile

import pytest
from samples import run_offline

import recsmith as rs
from recsmith.integrations import trackers


def result_of(finished):
    assert "did not record" not in finished.stderr, finished.stderr
    return json.loads(
        next(line for line in finished.stdout.splitlines() if line.startswith("RESULT"))[7:]
    )


def test_mlflow_gets_the_values(tmp_path):
    assert result_of(run_offline("tracked.py", tmp_path, TRACKER="mlflow"))[0]
    (report,) = tmp_path.rglob("report.html")
    assert "Ship" in report.read_text()
    assert "private" not in report.read_text()


def test_comet_gets_the_values_and_nothing_of_the_code_host_or_data(tmp_path):
    curve, quality, winner, ndcg = result_of(run_offline("tracked.py", tmp_path, TRACKER="comet"))
    metrics, everything = {}, ""
    for path in tmp_path.glob(".cometml-runs/*.zip"):
        with zipfile.ZipFile(path) as archive:
            everything += "".join(
                archive.read(name).decode(errors="replace") for name in archive.namelist()
            )
            messages = [
                json.loads(line)["payload"] for line in archive.read("messages.json").splitlines()
            ]
        (name,) = (m["value"] for m in messages if m.get("key") == "Name")
        metrics[name] = {
            (m["metric"]["metricName"], m["metric"]["epoch"]): m["metric"]["metricValue"]
            for m in messages
            if "metric" in m
        }
    by_name = {
        run: {name: value for (name, _), value in found.items()} for run, found in metrics.items()
    }
    assert {
        str(e): v for (n, e), v in metrics["cdae trial 1"].items() if n.startswith("epoch_")
    } == curve
    assert (
        by_name["cdae trial 1"]["validation_ndcg@20"],
        by_name[f"{winner} test"]["test_ndcg@20"],
    ) == (quality, ndcg)
    assert "Data and protocol" in everything
    secrets = [
        "private",
        "planted_log",
        "tracked.py",
        str(tmp_path),
        f'"{socket.gethostname()}"',
        f'"{getpass.getuser()}"',
    ]
    assert [each for each in secrets if each in everything] == []


def test_a_tracker_that_fails_does_not_end_the_run(log, monkeypatch, caplog):
    monkeypatch.setitem(trackers.TRACKERS, "mlflow", lambda record: 1 / 0)
    assert len(rs.tune(rs.EASE, log, 4, track="mlflow").trials) == 4
    assert "Going on without mlflow" in caplog.text
    with pytest.raises(rs.SettingError, match="did you mean 'comet'"):
        rs.tune(rs.EASE, log, track="comit")
