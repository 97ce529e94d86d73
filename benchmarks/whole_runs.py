"""Whole default runs, from the command's start to its end, beside those of an earlier commit.

SIURec goes without its probes, which that commit lacks.

python -m benchmarks.whole_runs --data=DIR --earlier=CHECKOUT
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.earlier import HERE, environment
from benchmarks.tables import print_markdown
from benchmarks.timing import data_parser, machine, parse_with_threads, seconds

FIRST = "SIURec", "ml-100k"  # it starts with an empty kernel cache, and fills it for the others
RUNS = [
    ("SIURec", "gowalla-lightgcn"),
    ("SIURecPlus", "ml-1m-paper"),
    ("SIURecPlus", "gowalla-lightgcn"),
]


def run(checkout: Path, model: str, dataset: Path | str, cache: Path) -> tuple[float, float, int]:
    """Seconds, validation NDCG@10 and epochs."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "run")
        command = [sys.executable, checkout.resolve() / "run_recbole_siurec.py", "--use_gpu=False"]
        command += [f"--model={model}", f"--dataset={dataset}", f"--output={output}"]
        command += ["--graph_trials=0"] * (model == "SIURec" and checkout == HERE)
        own = environment(checkout, NUMBA_CACHE_DIR=str(cache))
        took = seconds(lambda: subprocess.run(command, env=own, stdout=sys.stderr, check=True))
        result = json.loads((output / "result.json").read_text())
    return took, result["valid"]["ndcg@10"], result["epochs_run"]


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--earlier", type=Path, required=True, help="a checkout of that commit")
    options, rows = parse_with_threads(parser), []
    with tempfile.TemporaryDirectory() as caches:
        for model, name in (FIRST, *RUNS):
            dataset = name if (model, name) == FIRST else options.data / name
            (before, old, old_epochs), (now, new, epochs) = (
                run(checkout, model, dataset, Path(caches, str(at)))
                for at, checkout in enumerate((options.earlier, HERE))
            )
            times = f"{before / now:.1f}× ({before:.0f} / {now:.0f})"
            scores = f"{new / old:.1%} ({old:.4f} → {new:.4f})"
            rows.append([model, name, times, scores, f"{old_epochs} → {epochs}"])
    print(machine())
    print_markdown(["model", "data", "speed-up (seconds)", "validation NDCG@10", "epochs"], rows)


if __name__ == "__main__":
    main()
