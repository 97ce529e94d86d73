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
from recbole_siurec.io.datasets import download
from tests.helpers import planted_frame, prepare


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def served(urls, planted, monkeypatch):
    """RecBole's link to the set `remote`, and any `files`. A download breaks off after `sent`."""
    rows = (planted / "planted.inter").read_text().splitlines(keepends=True)
    state = {"sent": None, "requests": 0, "names": ["some/folder/other-name.inter"], "files": {}}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state["requests"] += 1
            names = state["names"]
            texts = {x: "".join([rows[0], *rows[1 + n :: len(names)]]) for n, x in enumerate(names)}
            content = ({"/remote.zip": zipped(texts)} | state["files"]).get(self.path)
            if content is None:
                return self.send_error(403, "Access Denied")
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[: state["sent"]])

    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        state["host"] = f"http://127.0.0.1:{server.server_port}"
        urls["remote"] = f"{state['host']}/remote.zip"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield state
        server.shutdown()


@pytest.fixture
def makers(served, monkeypatch):
    """Gives `remote` a first source, at this path of the server."""

    def describe(path, counts):
        about = {"url": served["host"] + path, "counts": counts, "terms": "For research only."}
        monkeypatch.setattr(download, "dataset_descriptions", lambda: {"remote": about})

    return describe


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


FRAME = planted_frame()
COUNTS = {"inter": [len(FRAME), 120, 80]}
RATINGS = ["::".join(map(str, row)) + "\n" for row in FRAME.itertuples(index=False)]
ARCHIVES = {
    "1m": {
        "ml/ratings.dat": "".join(RATINGS),
        "ml/users.dat": "u1::F::25::10::48067\n",
        "ml/movies.dat": 'i1::"Café" Stories, The (1995)::Drama|War\n'.encode("latin-1"),
    },
    "20m": {
        "ml/ratings.csv": FRAME.to_csv(index=False, lineterminator="\r\n"),
        "ml/movies.csv": 'movieId,title,genres\ni1,"""Café"" Stories, The (1995)",Drama|War\n',
    },
}


@pytest.mark.parametrize("kind", ARCHIVES)
def test_movielens_comes_from_its_makers_with_its_terms(command, served, makers, planted, kind):
    makers("/ml.zip", COUNTS)
    served["files"]["/ml.zip"] = zipped(ARCHIVES[kind])
    status, _, messages = command("inspect", "remote")
    assert (status, served["requests"]) == (0, 1)
    assert "For research only." in messages
    written = {path.suffix: path.read_text("utf-8") for path in Path("dataset/remote").iterdir()}
    assert written[".inter"] == (planted / "planted.inter").read_text()
    assert written[".item"].endswith("\ni1\tCafé Stories, The\t1995\tDrama War\n")
    assert kind != "1m" or written[".user"].endswith("\nu1\t25\tF\t10\t48067\n")


@pytest.mark.parametrize(
    "first", [None, b"<html>", zipped({"ratings.dat": RATINGS[0]})], ids=["denied", "page", "short"]
)
def test_recboles_link_is_tried_second(command, served, makers, first):
    makers("/ml.zip", COUNTS)
    served["files"]["/ml.zip"] = first
    assert command("inspect", "remote")[0] == 0
    assert "remote.zip" in Path("dataset/remote/README.md").read_text()


def test_when_all_sources_fail_each_cause_and_a_way_out_are_told(command, makers):
    makers("/ml.zip", {"inter": [5, 4, 3]})
    status, _, messages = command("inspect", "remote")
    assert status == 2
    for text in ("Access Denied", "should have 5 rows, 4 users and 3 items", "ratings.dat"):
        assert text in messages
    assert not list(Path("dataset").glob("*"))
    Path("dataset/remote").mkdir()
    Path("dataset/remote/ratings.dat").write_text("".join(RATINGS))
    assert command("inspect", "remote")[0] == 0


def test_a_split_in_plain_text_is_the_same_fetched_or_put_there_by_hand(served, makers):
    texts = {
        "train": "0 0 1 2\n1 1 3\n2 0 3 4 \n",
        "valid": "0 3\n1\n2 1\n",
        "test": "0 4\n1 0 2\n",
    }
    makers("/split/", {"train.inter": [8, 3, 5], "test.inter": [3, 2, 3]})
    Path("by-hand").mkdir()
    for part, text in texts.items():
        served["files"][f"/split/{part}.txt"] = text.encode()
        Path("by-hand", f"{part}.txt").write_text(text)
    fetched, by_hand = (prepare("Pop", name)[1] for name in ("remote", "by-hand"))
    assert fetched.split_digest() == by_hand.split_digest()
    assert len(fetched.valid) == 2
