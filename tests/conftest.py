import json
import os
import secrets
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from samples import planted_log
from services import FAKE_AWS, postgres_programs, running_postgres, running_s3

import recsmith as rs
from recsmith.cli.main import main
from recsmith.runtime.files import locate

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # no test may ask for real credentials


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


@pytest.fixture(scope="session")
def postgres_server():
    if postgres_programs() is None:
        pytest.skip("needs PostgreSQL's initdb, on the PATH or under /usr/lib/postgresql")
    with running_postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database: its `url`, with the password, and `run(sql)`."""
    name = f"test_{secrets.token_hex(4)}"
    postgres_server.run(f"CREATE DATABASE {name}")
    return replace(postgres_server, database=name)


@pytest.fixture(scope="session")
def s3_endpoint():
    with running_s3() as endpoint:
        yield endpoint


@pytest.fixture
def bucket(s3_endpoint, monkeypatch, tmp_path):
    """An empty bucket on a local server, which the environment names as the only one."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {**FAKE_AWS, "AWS_ENDPOINT_URL": s3_endpoint}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    import boto3

    name = f"test-{secrets.token_hex(4)}"
    boto3.client("s3", endpoint_url=s3_endpoint).create_bucket(Bucket=name)
    return locate(f"s3://{name}")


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
