"""Reads the examples in a page of the manual, and runs them as a reader would.

A fenced block is an example by its language:

- `console`: each line after `$ ` is a command, and the lines below it are what it prints.
- `pycon`: each line after `>>> ` is a statement, likewise.
- any language, if its first line is like `# rules.yaml`: it is saved as that file.
- `bash`: it needs outside data, a server or an installation, and is not run.

The shown lines must be printed in their order, and `...` stands for lines that are left out.
Digits, the sample shop's products and the working folder may differ between machines.
"""

import io
import os
import re
import shlex
import signal
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from recbole_siurec.cli.main import main
from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES
from tests.forked import RUN_PROGRAM, Forked
from tests.helpers import wait_for

BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_PROMPTS = {"console": "$ ", "pycon": ">>> "}
_FILE_NAME = re.compile(r"# (\w+\.\w+)\n")
_ADDRESS = "localhost:8000"
_PATIENCE = 60  # seconds, for a server to start or to switch runs


@dataclass
class Example:
    kind: str  # console, pycon or file
    text: str  # the command, the statement, or the file's name
    shown: str  # the output, or the file's content


def read_examples(page):
    examples = []
    for language, body in BLOCK.findall(page):
        if language in _PROMPTS:
            before, *entries = re.split(f"(?m)^{re.escape(_PROMPTS[language])}", body)
            assert not before, f"This has no prompt: {before}"
            examples += [Example(language, *entry.split("\n", 1)) for entry in entries]
        elif name := _FILE_NAME.match(body):
            examples.append(Example("file", name[1], body))
    return examples


@cache
def _shop_words():
    products = read_yaml(PROPERTIES / "sample_shop.yaml")
    titles = [title.replace(" ", "[ -]") for titles in products.values() for title in titles]
    words = sorted([*titles, *products], key=len, reverse=True)
    return re.compile(rf"(?i)\b({'|'.join(words)})\b")


def _mask(line):
    """Return a line without what may differ between machines, or between runs."""
    line = re.sub(r" /\S+/", " FOLDER/", line)
    line = line.replace("lists of the next item", "lists")  # a check names whichever did worse
    line = _shop_words().sub("ITEM", line)
    line = re.sub(r"[-+]?\d+(,\d{3})*(\.\d+)?(e-\d+)?", "0", line)
    line = re.sub(r"\\textbf|\\underline|\$\^\{.*?\}\$|[{}*†─]", "", line)  # marks in tables
    return " ".join(line.split())


def find_missing_line(shown, printed):
    """Return the first shown line that was not printed in its turn, or None."""
    printed_lines = map(_mask, printed.splitlines())
    for line in shown.splitlines():
        if line != "..." and _mask(line) and _mask(line) not in printed_lines:
            return line
    return None


class Terminal:
    """A shell and a Python prompt in the working folder.

    The program runs in this process, which spares it the import of torch. A server gets a free
    port, and the commands that name port 8000 are sent there.
    """

    def __init__(self):
        self._variables = {}
        self._server = None
        self._address = None

    def run(self, example):
        """Run an example, and return what it printed. It must fail if it shows an error."""
        if example.kind == "file":
            Path(example.text).write_text(example.shown, "utf-8")
            return example.shown
        if example.kind == "pycon":
            statement = compile(example.text, "<example>", "single")
            return _capture(lambda: exec(statement, self._variables))[1]
        if "/health" in example.text:  # a reader types slowly, so the server has switched by then
            wait_for(lambda: self._prints_as_shown(example), self._server, _PATIENCE)
        status, printed = self._run_command(example.text)
        shows_error = any(line.startswith("error: ") for line in example.shown.splitlines())
        assert bool(status) == shows_error, f"{example.text}\n{printed}"
        return printed

    def stop_server(self):
        if self._server:
            self._server.send_signal(signal.SIGTERM)
            self._server.wait(_PATIENCE)
        self._server = self._address = None

    def _prints_as_shown(self, example):
        _, printed = self._run_command(example.text)
        return find_missing_line(example.shown, printed) is None

    def _run_command(self, command):
        if command == "kill %1":
            assert self._server.poll() is None
            self.stop_server()
            return 0, ""
        if command.startswith("recbole-siurec "):
            arguments = shlex.split(command)[1:]
            if arguments[-1] == "&":
                return 0, self._start_server(arguments[:-1])
            return _capture(lambda: main(arguments))
        if command.startswith("python "):
            code = f"import runpy; runpy.run_path({command.split()[1]!r}, run_name='__main__')"
            return 0, Forked(code).output()
        if _ADDRESS in command:
            assert self._address, "No server is running."
            command = command.replace(_ADDRESS, self._address)
        done = subprocess.run(
            ["bash", "-c", command],
            capture_output=True,
            text=True,
            env=os.environ | {"no_proxy": "*"},
        )
        return done.returncode, done.stderr + done.stdout

    def _start_server(self, arguments):
        self._server = Forked(RUN_PROGRAM, *arguments, "--port=0")
        wait_for(self._find_address, self._server, _PATIENCE)
        self._address = self._find_address()
        return self._server.read("stderr")

    def _find_address(self):
        """Return the address that the server has announced, or None."""
        try:
            messages = self._server.read("stderr")
        except FileNotFoundError:  # the process has not opened its log yet
            return None
        address = re.search(r"http://(127\.0\.0\.1:\d+)\n", messages)
        return address and address[1]


def _capture(function):
    """Return the function's result, and both of its output streams in the order of printing."""
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(stream), redirect_stderr(stream):
        result = function()
    return result, stream.buffer.getvalue().decode()
