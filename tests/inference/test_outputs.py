"""Where lists may be written, and a user's text in the terminal and in tables."""

import gzip
import io
import os
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.reports.formats import as_latex, as_markdown
from recbole_siurec.reports.tables import Cell
from tests.helpers import planted_frame


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The folder of a run on sales.csv, in which one item's id is a terminal's escape."""
    root = tmp_path_factory.mktemp("outputs")
    planted_frame().replace({"i1": "\x1b[2J[red]x"}).to_csv(root / "sales.csv", index=False)
    recbole_siurec.run("Cooccurrence", root / "sales.csv", output=root / "run")
    return root / "run"


@pytest.fixture(scope="module")
def expected(run):
    """Everyone's lists as CSV."""
    recbole_siurec.load(run).write_recommendations(run.with_name("lists.csv"))
    return run.with_name("lists.csv").read_text()


def test_a_link_is_followed_and_the_mode_kept(command, run, expected):
    Path("real.csv").touch(0o640)
    Path("link.csv").symlink_to("real.csv")
    command("recommend", run, "--output=link.csv")
    assert Path("link.csv").is_symlink()
    assert Path("real.csv").read_text() == expected
    assert stat.S_IMODE(Path("real.csv").stat().st_mode) == 0o640


def test_standard_output_holds_the_lists_alone(command, run, expected):
    assert command("recommend", run, "--output=-")[:2] == (0, expected)
    assert not list(Path().iterdir())


def test_a_pipe_is_written_to_and_stays_one(command, run, expected):
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as reader:
        text = reader.submit(Path("pipe").read_text)
        assert command("recommend", run, "--output=pipe")[0] == 0
    assert text.result() == expected
    assert Path("pipe").is_fifo()


@pytest.mark.parametrize(("name", "separator"), [("a.tsv", "\t"), ("a.CSV.gz", ",")])
def test_the_ending_chooses_separator_and_compression(command, run, expected, name, separator):
    command("recommend", run, "--output", name)
    open_file = gzip.open if name.endswith("gz") else open
    with open_file(name, "rt") as file:
        written = pd.read_csv(file, sep=separator)
    pd.testing.assert_frame_equal(written, pd.read_csv(io.StringIO(expected)))


@pytest.mark.parametrize("name", ["sales.csv", "renamed.csv"])
def test_the_training_file_is_never_overwritten(command, run, name):
    before = run.with_name("sales.csv").read_bytes()
    Path(name).write_bytes(before)
    status, _, messages = command("recommend", run, "--output", name)
    assert status == 2
    assert Path(name).read_bytes() == before
    assert "trained on" in messages


def test_lists_that_share_the_datas_name_are_replaced(command, run):
    assert [command("recommend", run, "--output=sales.csv")[0] for _ in range(2)] == [0, 0]


def test_a_request_for_nobody_writes_the_header(run):
    assert recbole_siurec.load(run).write_recommendations("empty.csv", users=[]) == 0
    assert Path("empty.csv").read_text() == "user_id,item_id,rank,score,source\n"


def test_only_a_dead_writers_partial_file_goes_away(command, run):
    living = f".a.csv.{os.getpid()}-0123abcd.partial"
    for name in (".a.csv.999999999-0123abcd.partial", ".a.csv.0123abcd.partial", living):
        Path(name).touch()
    command("recommend", run, "--output=a.csv")
    assert {path.name for path in Path().iterdir()} == {"a.csv", living}


def test_an_id_cannot_steer_the_terminal(command, run):
    printed = command("similar", run, "i5", "--top=79")[1]
    refused = command("similar", run, "\x1b]0;title\x07")[2]
    assert r"\x1b[2J[red]x" in printed
    assert "\x1b" not in printed + refused


@pytest.mark.parametrize(
    ("label", "markdown", "latex"),
    [
        ("![a](b)", r"!\[a\](b)", "!{[}a{]}(b)"),
        ("a\nb|c", r"a\\nb\|c", r"a\textbackslash{}nb\textbar{}c"),
        ("~~$x$~~", r"\~\~\$x\$\~\~", r"\$x\$"),
        ("*a--b", r"\*a--b", "{*}a-{}-b"),
    ],
)
def test_a_label_stays_text_in_markdown_and_latex(label, markdown, latex):
    table = [[Cell("model"), Cell("m")], [Cell(label), Cell("1")]]
    assert as_markdown(table).splitlines()[2] == f"| {markdown} | 1 |"
    assert latex in as_latex(table)
