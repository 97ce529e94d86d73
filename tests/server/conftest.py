import tempfile

import pytest

from recbole_siurec.server.reloading import PathReloader
from tests.server.servers import serve_in_thread


@pytest.fixture
def temp_folder(tmp_path, monkeypatch):
    """The folder in which a server keeps its copies."""
    folder = tmp_path / "temporary"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture(scope="session")
def reloader(fitted):
    return PathReloader(fitted)


@pytest.fixture(scope="module")
def thread_server(reloader):
    with serve_in_thread(reloader) as server:
        yield server
