"""Child processes that start at once, because torch and RecBole are already imported in them.

A new interpreter spends most of ten seconds on those imports. These children are forks of one
server that has made them, and that has imported neither this package nor Numba. A test of what
gets imported needs `helpers.python` instead.
"""

import gc
import multiprocessing
import os
import signal
import sys
import tempfile
from pathlib import Path
from types import ModuleType

_ROOT = str(Path(__file__).resolve().parents[1])
_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["torch._dynamo", "recbole.config", "pandas", "matplotlib.figure"])
RUN_PROGRAM = "import sys; from recbole_siurec.cli.main import main; sys.exit(main())"
RUN_SCRIPT = "import os, runpy; runpy.run_path(os.path.abspath('script.py'), run_name='__main__')"


def _run(code, arguments, environment, path, logs):
    gc.freeze()  # A collection would write to every inherited object, and so copy its page.
    os.environ.clear()
    os.environ.update(environment)
    sys.path.insert(0, path)
    sys.argv[:] = ["-c", *arguments]
    # A background job would hand down that it ignores Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(Path(logs, name), os.O_WRONLY | os.O_CREAT), descriptor)
    main = sys.modules["__main__"] = ModuleType("__main__")
    exec(code, vars(main))


class Forked:
    """A process that runs code as `python -c` does, with as much of `Popen` as the tests need.

    It imports this package from `path`. Other keywords are added to its environment.
    """

    def __init__(self, code, *arguments, path=_ROOT, **environment):
        self._logs = tempfile.TemporaryDirectory()
        options = code, list(map(str, arguments)), os.environ | environment, str(path)
        self._process = _CONTEXT.Process(target=_run, args=(*options, self._logs.name))
        self._process.start()
        self.pid = self._process.pid
        self.kill = self._process.kill

    def send_signal(self, number):
        os.kill(self.pid, number)

    def poll(self):
        return self._process.exitcode

    def wait(self, seconds=600):
        """Return the exit status. A process that takes longer is killed."""
        self._process.join(seconds)
        self.kill()
        self._process.join()
        return self.poll()

    def read(self, stream):
        return Path(self._logs.name, stream).read_text()

    def output(self):
        """Wait for the process to succeed, and return what it printed."""
        assert self.wait() == 0, self.read("stderr")[-3000:]
        return self.read("stdout")
