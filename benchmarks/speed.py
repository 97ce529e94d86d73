"""This package beside stock RecBole and the reference kernels. Run it on a quiet machine.

python -m benchmarks.speed --data=DIR

If `torch_geometric` is installed, it joins the comparison.

- An epoch includes sampling and the optimiser. The contenders take turns at steps for seven rounds,
  and an epoch is the median step times the number of steps.
- Stock RecBole runs in a process of its own, because this one makes glibc keep freed memory, as the
  command line does, and that would speed up RecBole too.
- Torch CSR replaces the sparse product inside stock LightGCN, and needs no transpose.
- Stock's best batch for validation is the fastest of 64, 256 and 1,024 users.
"""

import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from benchmarks.rivals import Apart
from benchmarks.tables import print_markdown
from benchmarks.timing import (
    assemble,
    data_parser,
    machine,
    parse_with_threads,
    seconds,
    stepper,
    take_turns,
)
from recbole_siurec.training.setup import TrainingSetup

DATASETS = ["beauty-paper", "ml-1m-paper", "gowalla-lightgcn"]
SHARED = {"embedding_size": 64, "n_layers": 2, "train_batch_size": 2048, "topk": [10, 20]}
MODELS = {"LightGCN": SHARED, "SIURec": SHARED | {"start_sweeps": 0}}  # the steps of the papers
Times = dict[str, float]
COMPARISONS = {
    "LightGCN epoch against stock's": ("stock", "LightGCN"),
    "SIURec epoch against stock LightGCN's": ("stock", "SIURec"),
    "SIURec step against its reference": ("reference step", "SIURec step"),
    "validation against stock's default": ("stock validation", "validation"),
    "validation against stock's best batch": ("tuned validation", "validation"),
    "loading, splitting and the graph": ("stock loading", "loading"),
    "LightGCN epoch against torch CSR": ("torch CSR", "LightGCN"),
    "LightGCN epoch against PyTorch Geometric": ("PyTorch Geometric", "LightGCN"),
}


def epochs(stock: Apart, ours: dict[str, TrainingSetup], folder: Path) -> Times:
    """An epoch is its steps, plus what ours draw for the whole epoch before the first."""
    rivals, count = stock.steppers()
    step = take_turns(rivals | {name: stepper(training) for name, training in ours.items()})
    times = {name: step[name] * count for name in step}
    for name, training in ours.items():
        times[name] += seconds(lambda batches=training.train_data: next(iter(batches)))
    solved = ours["SIURec"].model.summary()["weights"]
    reference = assemble("SIURec", folder, backend="reference", **solved, **MODELS["SIURec"])
    pair = {"SIURec step": stepper(ours["SIURec"]), "reference step": stepper(reference)}
    return times | take_turns(pair, rounds=3)


def validations(stock: Apart, ours: TrainingSetup) -> Times:
    """Both rank with the same weights, and must give the same metrics."""
    default, table = stock.validator()
    ours.model.table.data.copy_(torch.from_numpy(table))
    results = []

    def validate() -> None:
        ours.model.train()  # forgets the encoded vectors
        results.append(ours.trainer.evaluate(ours.valid_data, load_best_model=False))

    times = take_turns({"validation": validate})
    times["stock validation"] = seconds(lambda: results.append(default()))
    torch.testing.assert_close(results[0], dict(results[-1]), rtol=0, atol=2e-4, check_dtype=False)
    times["tuned validation"] = min(seconds(stock.validator(n)[0]) for n in (64, 256, 1024))
    return times


def loading(stock: Apart, folder: Path) -> Times:
    """From one unsplit atomic file to a model and its batches."""
    files = [path.read_text().splitlines() for path in sorted(folder.glob("*.inter"))]
    lines = [files[0][0], *(line for file in files for line in file[1:])]
    with tempfile.TemporaryDirectory() as temporary:
        whole = Path(temporary, "whole")
        whole.mkdir()
        (whole / "whole.inter").write_text("\n".join(lines) + "\n")

        def load() -> None:
            assemble("LightGCN", whole, **SHARED).loaders.held_out("test")

        return {
            "loading": median(seconds(load) for _ in range(3)),
            "stock loading": seconds(lambda: stock.load(whole, SHARED)),
        }


def measure(folder: Path) -> Times:
    ours = {name: assemble(name, folder, **settings) for name, settings in MODELS.items()}
    with Apart() as stock:
        stock.load(folder, SHARED)
        times = epochs(stock, ours, folder) | validations(stock, ours["LightGCN"])
        return times | loading(stock, folder)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    options = parse_with_threads(parser)
    del sys.argv[1:]  # RecBole would read them as settings
    measured = [measure(options.data / name) for name in options.datasets]
    print(machine())
    print_markdown(
        ["speed-up (their seconds / ours)", *options.datasets],
        (
            [
                label,
                *(f"{t[rival] / t[own]:.1f}× ({t[rival]:.3g} / {t[own]:.3g})" for t in measured),
            ]
            for label, (rival, own) in COMPARISONS.items()
            if rival in measured[0]
        ),
    )


if __name__ == "__main__":
    main()
