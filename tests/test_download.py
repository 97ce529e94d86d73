"""Downloads, from a server on loopback."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from recbole.config import Config
from recbole.data import create_dataset

import recbole_siurec


@pytest.fixture
def served(urls, planted, monkeypatch):
    """Offers the data set `remote`; setting `sent` breaks the download off after so many bytes."""
    rows = (planted / "planted.inter").read_text().splitlines(keepends=True)
    state = {"sent": None, "requests": 0, "names": ["some/folder/other-name.inter"]}

    def packed():
        content, names = io.BytesIO(), state["names"]
        with zipfile.ZipFile(content, "w") as archive:
            for place, name in enumerate(names):
                archive.writestr(name, "".join([rows[0], *rows[1 + place :: len(names)]]))
        return content.getvalue()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state["requests"] += 1
            self.send_response(200)
            self.send_header("Content-Length", str(len(packed())))
            self.end_headers()
            self.wfile.write(packed()[: state["sent"]])

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        urls["remote"] = f"http://127.0.0.1:{server.server_port}/remote.zip"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()


def test_a_known_data_set_is_fetched_once(command, served):
    for _ in range(2):
        assert command("--dataset=remote", "--model=Pop")[0] == 0
    assert served["requests"] == 1
    assert [path.name for path in Path("dataset").rglob("*")] == ["remote", "remote.inter"]


def test_a_broken_download_leaves_nothing_and_says_where_to_put_the_file(command, served):
    served["sent"] = 1000
    status, _, messages = command("inspect", "remote")
    assert status == 2
    assert str(Path("dataset/remote/remote.inter")) in messages
    assert not list(Path("dataset").glob("*"))
    served["sent"] = None
    Path("dataset/remote").mkdir(parents=True)  # as a failed download of RecBole's leaves it
    assert command("inspect", "remote")[0] == 0


def test_recboles_own_loading_downloads_too(served):
    recbole_siurec.register()
    assert create_dataset(Config("BPR", "remote")).user_num == 121


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["x/old.train.inter", "x/old.test.inter"], ["remote.test.inter", "remote.train.inter"]),
        (["old.inter", "old-clicks.inter"], ["remote.clicks.inter", "remote.inter"]),
        (["../test/a.inter", "../train/a.inter"], ["remote.test.a.inter", "remote.train.a.inter"]),
    ],
)
def test_an_archive_with_several_files_of_interactions_keeps_them_all(command, served, names, kept):
    served["names"] = names
    assert command("inspect", "remote")[0] == 0
    assert sorted(path.name for path in Path("dataset/remote").iterdir()) == kept
