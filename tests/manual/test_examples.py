"""Every example of the manual that needs nothing from outside, as written and in order."""

import shutil
from contextlib import chdir

import pytest

from tests.helpers import ROOT
from tests.manual.examples import BLOCK, Example, Terminal, find_missing_line, read_examples

WRITTEN_PAGES = [
    str(path.relative_to(ROOT))
    for path in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md")))
    if path.parent.name != "reference"
]
PAGES = {name: (ROOT / name).read_text("utf-8") for name in WRITTEN_PAGES}
SAMPLE = Example("console", "recbole-siurec sample shop", "")
FIT = Example(
    "console", "recbole-siurec fit shop/events.csv --catalog=shop/items.csv --output=run", ""
)
# What an example that is not run may need: an installation, public data, or a database server.
OUTSIDE_NEEDS = ("make test", "pip install", "DIR", "postgresql://")


@pytest.fixture(scope="module")
def tutorials_run(tmp_path_factory):
    """The folder in which the tutorial has made its shop and its run, and what `fit` printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    with chdir(folder):
        Terminal().run(SAMPLE)
        return folder, Terminal().run(FIT)


@pytest.fixture
def terminal():
    terminal = Terminal()
    yield terminal
    terminal.stop_server()


@pytest.mark.usefixtures("unrendered")
@pytest.mark.parametrize("name", [name for name, page in PAGES.items() if read_examples(page)])
def test_a_pages_examples_print_what_it_shows(name, terminal, request):
    if "[sample shop](" in PAGES[name]:  # a guide that starts where the tutorial has its run
        shutil.copytree(request.getfixturevalue("tutorials_run")[0], ".", dirs_exist_ok=True)
    for example in read_examples(PAGES[name]):
        if example.text == FIT.text:  # it takes longer than all the rest, so it runs only once
            folder, printed = request.getfixturevalue("tutorials_run")
            shutil.copytree(folder / "run", "run")
        else:
            printed = terminal.run(example)
        assert find_missing_line(example.shown, printed) is None, f"{example.text}\n{printed}"
        assert example.shown or not printed, f"{example.text} shows no output:\n{printed}"


def test_only_examples_that_need_something_from_outside_are_not_run():
    for name, page in PAGES.items():
        for block in BLOCK.finditer(page):
            if block[1] not in ("text", "toml") and not read_examples(block[0]):
                assert block[1] == "bash", f"{name}: {block[2]}"
                assert any(need in block[2] for need in OUTSIDE_NEEDS), f"{name}: {block[2]}"


def test_other_digits_pass_and_other_words_do_not():
    shown = "...\nc5,green-tea,1,0.25\nSaved in run\n"
    assert find_missing_line(shown, "Training\nc7,wok,1,-3.5\nSaved in run\n") is None
    assert find_missing_line(shown, "c7,wok,1,3.5\nSaved to run\n") == "Saved in run"
    assert find_missing_line(shown, "Saved in run\nc7,wok,1,3.5\n") == "Saved in run"
