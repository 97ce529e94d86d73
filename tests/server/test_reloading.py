"""Runs whose files are overwritten, moved or damaged while they are in use."""

import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

import recbole_siurec
from recbole_siurec.errors import InputError
from recbole_siurec.server import reloading, run_copy
from recbole_siurec.server.reloading import PathReloader
from tests.server.servers import point_link, served_list

UNUSED_PID = 999_999_999


@pytest.fixture
def all_files_mapped(monkeypatch):
    monkeypatch.setattr("recbole_siurec.storage.archive._MIN_MAPPED_BYTES", 0)


@pytest.mark.usefixtures("all_files_mapped")
def test_files_copied_over_a_run_are_served_only_once_all_are_there(served, temp_folder):
    old_list, _ = recbole_siurec.load(served("Auto")).top("u1")
    new_list, _ = recbole_siurec.load(served("sparse")).top("u1")
    assert old_list != new_list
    reloader = PathReloader(shutil.copytree(served("Auto"), Path("run").absolute()))
    for name in ("weights.safetensors", "data.safetensors", "run.json", "result.json"):
        content = (served("sparse") / name).read_bytes()
        for n_bytes in (0, len(content) // 2, len(content)):
            assert served_list(reloader) == old_list
            Path("run", name).write_bytes(content[:n_bytes])
            reloader.poll()
            reloader.poll()  # a change counts once it has stayed for two polls
            assert str(temp_folder) not in str(reloader.refusal)
    assert served_list(reloader) == new_list
    assert reloader.refusal is None
    assert not list(temp_folder.iterdir())


def test_a_failed_reload_is_tried_again_after_a_pause(served, monkeypatch, caplog):
    def fail_to_copy(*paths):
        attempts.append(paths)
        raise OSError(errno.EMFILE, "Too many open files")

    def poll_at(seconds):
        monkeypatch.setattr(reloading, "time", SimpleNamespace(monotonic=lambda: seconds))
        reloader.poll()

    attempts = []
    point_link(served("Auto"))
    reloader = PathReloader(Path("current"))
    point_link(served("sparse"))
    with monkeypatch.context() as meanwhile:
        meanwhile.setattr(shutil, "copyfile", fail_to_copy)
        for seconds in (0, 0.25, 0.5, 1.25, 1.5):
            poll_at(seconds)
    assert len(attempts) == 2
    assert caplog.text.count("Still serving") == 1
    assert "Too many open files" in reloader.refusal
    poll_at(3)
    assert reloader.served.run.manifest.model == "NormEASE"
    assert reloader.refusal is None


def test_only_the_copies_of_dead_servers_are_cleared(temp_folder):
    dead = temp_folder / f"{run_copy._folder_prefix()}{UNUSED_PID}-abc"
    living = temp_folder / f"{run_copy._folder_prefix()}{os.getppid()}-abc"
    unrelated = temp_folder / "other"
    for folder in (dead, living, unrelated):
        folder.mkdir()
    run_copy.remove_abandoned_folders()
    assert set(temp_folder.iterdir()) == {living, unrelated}


def test_a_loaded_small_run_outlives_its_files(served):
    run = recbole_siurec.load(shutil.copytree(served("Auto"), "run"))
    before = run.top("u1")
    shutil.copytree(served("sparse"), "run", dirs_exist_ok=True)
    assert run.top("u1") == before


@pytest.mark.usefixtures("all_files_mapped")
def test_a_loaded_large_run_says_that_it_was_overwritten(served):
    run = recbole_siurec.load(shutil.copytree(served("Auto"), "run"))
    before = run.top("u1")
    weights = Path("run/weights.safetensors")
    weights.touch()
    assert run.top("u1") == before
    size = weights.stat().st_size
    other_of_same_size = (served("sparse") / weights.name).read_bytes().ljust(size)[:size]
    for content in (b"", other_of_same_size):
        weights.write_bytes(content)
        with pytest.raises(InputError, match="was overwritten"):
            run.top("u1")
