"""Another commit of this project, which runs in processes of its own beside this one."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

HERE = Path(__file__).resolve().parents[1]
_STEPPER = """
import json, sys
from pathlib import Path
from benchmarks.timing import assemble, seconds, stepper
model, folder, settings = json.loads(sys.argv.pop())
training = assemble(model, Path(folder), **settings)
step = stepper(training)
for line in sys.stdin:
    work = step if line == "step\\n" else lambda: next(iter(training.train_data))
    print(seconds(work), flush=True)
"""


def environment(checkout: Path, **more: str) -> dict[str, str]:
    threads = str(torch.get_num_threads())
    return os.environ | {"PYTHONPATH": str(checkout.resolve()), "OMP_NUM_THREADS": threads} | more


class Steps(subprocess.Popen[str]):
    """A model of that checkout, which takes a step or draws an epoch when asked."""

    def __init__(self, checkout: Path, model: str, folder: Path, settings: dict[str, Any]) -> None:
        command = [
            sys.executable,
            "-c",
            _STEPPER,
            json.dumps([model, str(folder.resolve()), settings]),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 1, "text": True}
        super().__init__(command, cwd=checkout, env=environment(checkout), **pipes)

    def asker(self, work: str) -> Callable[[], float]:
        def ask() -> float:
            print(work, file=self.stdin)
            return float(self.stdout.readline())

        return ask
