"""The loaders, against a server on loopback with generated files in MovieLens's layouts."""

import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from samples import pairs_of

import recsmith as rs

ROWS = [("1", "10", "5", "978300760"), ("1", "20", "2", "978300761"), ("2", "20", "4", "978300762")]
TITLE = "Léon, The Professional (1994)"


def lines(delimiter):
    return "".join(delimiter.join(row) + "\n" for row in ROWS).encode()


ARCHIVES = {
    "100k": {
        "u.data": lines("\t"),
        "u.item": f"10|{TITLE}|01-Jan-1994||http://x|0|1\n20|Up (2009)|01-Jan-2009||http://y|1|0\n".encode(
            "latin-1"
        ),
    },
    "1m": {
        "ratings.dat": lines("::"),
        "movies.dat": f"10::{TITLE}::Crime|Drama\n20::Up (2009)::Animation|Comedy\n".encode(
            "latin-1"
        ),
    },
    "latest-small": {
        "ratings.csv": b"userId,movieId,rating,timestamp\n" + lines(","),
        "movies.csv": f'movieId,title,genres\n10,"{TITLE}",Crime\n20,Up (2009),Comedy\n'.encode(),
    },
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = tmp_path / "site"
    folder.mkdir()
    for name, files in ARCHIVES.items():
        with zipfile.ZipFile(folder / f"ml-{name}.zip", "w") as archive:
            for file, content in files.items():
                archive.writestr(f"ml-{name}/{file}", content)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield (
            folder,
            partial(
                rs.movielens,
                cache=tmp_path / "cache",
                address=f"http://127.0.0.1:{server.server_port}",
            ),
        )
        server.shutdown()


@pytest.mark.parametrize("name", ARCHIVES)
def test_downloads_once_and_reads_with_titles(site, name):
    folder, load = site
    assert pairs_of(load(name)) == {("1", "10"), ("2", "20")}
    (folder / f"ml-{name}.zip").unlink()
    assert rs.fit("popular", load(name)).recommend([2])["title"].tolist() == [TITLE]


def test_a_broken_download_is_an_error_and_is_not_kept(site):
    folder, load = site
    whole = (folder / "ml-1m.zip").read_bytes()
    (folder / "ml-1m.zip").write_bytes(whole[:100])
    for name in ("1m", "20m"):
        with pytest.raises(rs.DataError, match="Cannot get"):
            load(name)
    (folder / "ml-1m.zip").write_bytes(whole)
    assert len(load("1m")) == 2
