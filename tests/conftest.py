import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from samples import planted_log

import recsmith as rs
from recsmith.cli.main import main

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def log():
    return planted_log()


@pytest.fixture(scope="session")
def data(log):
    return rs.read(log)


@pytest.fixture(scope="session")
def real():
    """The path of a file under RECSMITH_DATA; the test is skipped without it."""

    def path(name):
        file = Path(os.environ.get("RECSMITH_DATA", "")) / name
        if "RECSMITH_DATA" not in os.environ or not file.exists():
            pytest.skip(f"needs {name} in the folder RECSMITH_DATA")
        return file

    return path


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="module")
def browser():
    if (chromium := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--disable-background-networking", "--disable-quic"]
        )


@pytest.fixture
def page(browser):
    """A tab whose `problems` lists its errors and dialogs, and `asked` the addresses it loads."""
    with browser.new_page() as tab:
        tab.problems, tab.asked = [], []
        tab.on("pageerror", lambda error: tab.problems.append(error))
        tab.on("dialog", lambda dialog: (tab.problems.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: tab.asked.append(request.url))
        yield tab
