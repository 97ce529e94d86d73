"""Training steps on a GPU: Triton against the portable path, the reference and stock RecBole.

python -m benchmarks.gpu --data=DIR
"""

import sys
from collections.abc import Callable
from functools import partial

import torch

from benchmarks.rivals import Stock
from benchmarks.speed import DATASETS, SHARED
from benchmarks.tables import print_markdown
from benchmarks.timing import assemble, data_parser, stepper, take_turns
from recbole_siurec.devices import in_fixed_order

STEPS = 10
FIXED_WEIGHTS = {"alpha_u": 0.1, "omega": [1, 1], "start_sweeps": 0}


def finished(step: Callable[[], object]) -> None:
    """Several steps, since a GPU runs behind its caller."""
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()


def in_order(step: Callable[[], object]) -> None:
    with in_fixed_order(torch.device("cuda")):
        step()


def extra_bytes(step: Callable[[], object]) -> int:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    finished(step)
    return torch.cuda.max_memory_allocated() - before


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    options = parser.parse_args()
    del sys.argv[1:]  # RecBole would read them as settings
    if not torch.cuda.is_available():
        raise SystemExit("This benchmark needs a GPU.")
    rows = []
    for name in options.datasets:
        ours = partial(assemble, dataset=options.data / name, use_gpu=True, **SHARED)
        for model, own in (("SIURec", FIXED_WEIGHTS), ("LightGCN", {})):
            trainings = {b: ours(model, backend=b, **own) for b in ("triton", "torch", "reference")}
            steps = {backend: stepper(training) for backend, training in trainings.items()}
            steps["triton, in fixed order"] = partial(in_order, steps["triton"])
            if model == "LightGCN":
                steps["stock"] = Stock(options.data / name, gpu_id="0", **SHARED).stepper()
            times = take_turns({key: partial(finished, step) for key, step in steps.items()}, 3)
            if trainings["triton"].model.kernels.name != "triton":
                raise SystemExit(
                    "Triton's kernels failed their check, so there is nothing to time."
                )
            for key, step in steps.items():
                milliseconds, ratio = 1e3 * times[key] / STEPS, times[key] / times["triton"]
                figures = f"{milliseconds:.2f}", f"{ratio:.1f}×", f"{extra_bytes(step) / 1e6:.0f}"
                rows.append([name, model, key, *figures])
    print(torch.cuda.get_device_name())
    print_markdown(["data", "model", "path", "step, ms", "time / Triton's", "a step's MB"], rows)


if __name__ == "__main__":
    main()
