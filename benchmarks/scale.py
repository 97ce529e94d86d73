"""An epoch's time and the peak memory, on generated power-law data of two sizes.

python -m benchmarks.scale

Each run is the program itself with its default settings, in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import print_markdown
from benchmarks.timing import machine

PROGRAM = Path(__file__).parents[1] / "run_recbole_siurec.py"
_WRITER = "import sys; from benchmarks.scale import write; write(int(sys.argv[1]), sys.argv[2])"


def write(size: int, path: str) -> None:
    """A user for every 50 pairs and an item for every 100; a rank r is drawn as r^-0.5, r^-0.8."""
    rng = np.random.default_rng(0)
    users, items = (
        rng.permutation(count)[(count * rng.random(2 * size) ** (1 / (1 - power))).astype(int)]
        for count, power in ((size // 50, 0.5), (size // 100, 0.8))
    )
    frame = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    frame[:size].to_csv(path, index=False)


def train(model: str, data: Path) -> tuple[float, float, float]:
    """Seconds an epoch, peak gigabytes, and seconds a validation."""
    run = data.with_name(f"{model}-{data.stem}")
    flags = [f"--model={model}", f"--dataset={data}", f"--output={run}", "--use_gpu=False"]
    flags += ["--window_steps=1"] * (model == "SIURec")  # the window is no part of an epoch
    process = subprocess.Popen([sys.executable, PROGRAM, *flags, "--epochs=1"], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{model} failed on {data.name}")
    times = json.loads((run / "result.json").read_text())["seconds"]
    unit = 1 if sys.platform == "darwin" else 1024
    return times["epoch"], usage.ru_maxrss * unit / 1e9, times["validation"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["SIURec", "LightGCN"])
    parser.add_argument("--sizes", nargs=2, type=int, default=[10**6, 10**7])
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{size}.csv") for size in options.sizes]
        for size, file in zip(options.sizes, files, strict=True):
            # A child's peak memory starts at its parent's, so this process must stay small.
            subprocess.run([sys.executable, "-c", _WRITER, str(size), file], check=True)
        for model in options.models:
            small, large = (train(model, file) for file in files)
            cells = (f"{a:.2f} → {b:.2f} ({b / a:.1f}×)" for a, b in zip(small, large, strict=True))
            rows.append([model, *cells])
    print(machine())
    sizes = " → ".join(f"{size:,}" for size in options.sizes)
    print_markdown([f"{sizes} interactions", "epoch, s", "peak, GB", "validation, s"], rows)


if __name__ == "__main__":
    main()
