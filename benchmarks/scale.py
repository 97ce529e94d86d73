"""Whole default runs on generated data of two sizes, in which users have tastes.

python -m benchmarks.scale

Each run is the program itself, in a process of its own.

SIURec's gentle settings were set with this data in view.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.tables import print_markdown
from benchmarks.timing import machine

PROGRAM = Path(__file__).parents[1] / "run_recbole_siurec.py"
_WRITER = "import sys; from benchmarks.scale import write; write(int(sys.argv[1]), sys.argv[2])"
_N_TASTES = 50
_ITEMS_A_TASTE = 200
_TASTES_A_USER = 3
_BY_TASTE = 0.7
COLUMNS = ["whole run, s", "epochs", "epoch, s", "validation, s", "peak, GB"]
COLUMNS += ["validation NDCG@10", "test NDCG@10"]


def write(size: int, path: str) -> None:
    """A user for every 50 pairs and an item for every 100; a rank r is drawn as r^-0.5, r^-0.8.

    Most of a user's items come from a few groups, and within a group go by rank too. The groups are
    the same at every size, so that the task stays as hard, and only the catalogue's tail grows.
    """
    rng, n_users, n_items = np.random.default_rng(0), size // 50, size // 100

    def ranks(count: int, power: float) -> np.ndarray:
        return (count * rng.random(3 * size) ** (1 / (1 - power))).astype(int)

    users = ranks(n_users, 0.5)
    tastes = rng.integers(_N_TASTES, size=(n_users, _TASTES_A_USER))
    liked = tastes[users, rng.integers(_TASTES_A_USER, size=len(users))]
    liked += _N_TASTES * ranks(_ITEMS_A_TASTE, 0.5)
    items = np.where(rng.random(len(users)) < _BY_TASTE, liked, ranks(n_items, 0.8))
    ids = {"user": rng.permutation(n_users)[users], "item": rng.permutation(n_items)[items]}
    pd.DataFrame(ids).drop_duplicates()[:size].to_csv(path, index=False)


def train(data: Path, *flags: str) -> list[float]:
    """Return a figure for each of COLUMNS."""
    run, started = Path(tempfile.mkdtemp(dir=data.parent), "run"), time.perf_counter()
    flags += f"--dataset={data}", f"--output={run}", "--use_gpu=False"
    process = subprocess.Popen([sys.executable, PROGRAM, *flags], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(flags)} failed")
    took, result = time.perf_counter() - started, json.loads((run / "result.json").read_text())
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    times = (result["seconds"][part] for part in ("epoch", "validation"))
    scores = (result[part]["ndcg@10"] for part in ("valid", "test"))
    figures = [took, result["epochs_run"], *times, peak, *scores]
    print(data.name, *flags[:-3], *figures, file=sys.stderr)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["SIURec"])
    parser.add_argument("--sizes", nargs=2, type=int, default=[10**6, 10**7])
    options, flags = parser.parse_known_args()
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{size}.csv") for size in options.sizes]
        for size, file in zip(options.sizes, files, strict=True):
            # A child's peak memory starts at its parent's, so this process must stay small.
            subprocess.run([sys.executable, "-c", _WRITER, str(size), file], check=True)
        for model in options.models:
            own = f"--model={model}", *flags
            runs = {}
            for size, file in zip(options.sizes, files, strict=True):
                runs[f"{size:,}"] = train(file, *own)
            runs["growth"] = np.divide(*reversed(runs.values()))[:-2].tolist()
            rows += [[model, label, *(f"{x:.4g}" for x in run)] for label, run in runs.items()]
    print(machine())
    print_markdown(["model", "interactions", *COLUMNS], rows)


if __name__ == "__main__":
    main()
