"""Servers that tests and benchmarks start for themselves, on loopback."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

# With every character that a URL gives a meaning to.
PASSWORD = "hush@:/?#&=%+word"
# With all of these set, no client asks a metadata address or a real host for anything.
FAKE_AWS = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def postgres_programs():
    """The folder of initdb and pg_ctl, which Debian keeps off the PATH. None without a server."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(each).resolve().parent for each in found if each), None)


@dataclass(frozen=True)
class Postgres:
    port: int
    database: str = "postgres"

    @property
    def url(self):
        return (
            f"postgresql://analyst:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/{self.database}"
        )

    def connect(self, **options):
        import psycopg

        return psycopg.connect(self.url, **options)

    def run(self, sql):
        """Commits, and returns the rows if there are any."""
        with self.connect(autocommit=True) as connection:
            cursor = connection.execute(sql)
            return cursor.fetchall() if cursor.description else None


@contextmanager
def running_postgres():
    """A new server that asks for a password. PostgreSQL refuses to run as root."""
    programs, port = postgres_programs(), free_port()
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="recsmith-postgres-") as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
            shutil.chown(Path(folder, "password"), user)

        def run(program, *arguments):
            command = [programs / program, "--pgdata=data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True)

        plain = ["--no-sync", "--no-locale", "--encoding=UTF8"]
        run("initdb", "--username=analyst", "--pwfile=password", "--auth=scram-sha-256", *plain)
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run("pg_ctl", "start", "--wait", "--log=server.log", f"--options={settings}")
        try:
            yield Postgres(port)
        finally:
            run("pg_ctl", "stop", "--mode=immediate")


@contextmanager
def running_s3():
    """Yields the endpoint of an empty store that speaks S3's protocol."""
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    finally:
        server.stop()
