"""Each kernel's share of a training step, and its rate beside the machine's.

python -m benchmarks.kernel_shares --data=DIR

A pass over the graph is credited with the table rows that it must read and write. Rows that stay
in a cache let it exceed the memory's bandwidth.
"""

import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from inspect import signature
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.speed import DATASETS, MODELS, SHARED
from benchmarks.tables import print_markdown
from benchmarks.timing import assemble, data_parser, machine, parse_with_threads, seconds, stepper
from recbole_siurec.kernels.cpu import interests, sparse, tiles
from recbole_siurec.training.setup import TrainingSetup

_STEPS = 30
_ROW_BYTES = 4 * SHARED["embedding_size"]
Work = Callable[..., float]


def peaks() -> tuple[float, float]:
    """Bytes a second of a large copy, and the better of NumPy's and torch's matrix products."""
    source, target, square = torch.ones(1 << 26), torch.ones(1 << 26), torch.randn(2048, 2048)
    copy = min(seconds(lambda: target.copy_(source)) for _ in range(5))
    product = min(seconds(lambda x=x: x @ x) for x in (square, square.numpy()) for _ in range(5))
    return 2 * source.nbytes / copy, 2 * 2048**3 / product


def _graph_pass(gathered: int, own: int = 0) -> Work:
    """Bytes moved: so many rows for each edge and each node, and more in float32 for a node."""

    def work(indptr: Any, x: Any = None, **given: Any) -> float:
        degrees = np.diff(indptr)
        if _visits_the_batch(given):
            degrees = degrees[given["slot"] >= 0]
        row = given.get("source", given.get("unit", x)).itemsize
        rows = gathered * (degrees.sum() + len(degrees))
        return float(row * rows + _ROW_BYTES * own * len(degrees))

    return work


def _visits_the_batch(given: dict[str, Any]) -> bool:
    if "out_at_batch" in given:
        return not len(given["out"])
    return given.get("at_batch", "scratch" in given)


def _products(queries: Any, n_keys: int, **_: Any) -> float:
    return 4.0 * queries.size * n_keys


KERNELS: dict[str, tuple[Any, str, Work]] = {
    "Â x": (sparse, "product", _graph_pass(1)),
    "Â x from the batch": (sparse, "product_from_batch", _graph_pass(1)),
    "coarse forward": (interests, "coarse_forward", _graph_pass(1)),
    "fine forward": (interests, "fine_forward", _graph_pass(2)),
    "fine backward": (interests, "fine_backward", _graph_pass(1)),
    "coarse backward": (interests, "coarse_backward", _graph_pass(1)),
    "Â dZ": (sparse, "gradient", _graph_pass(1)),
    "the last backward pass, with Adam": (sparse, "adam_step", _graph_pass(1, own=6)),
    "uniformity": (tiles, "softmax_sums", _products),
}


def profile(training: TrainingSetup, bandwidth: float, flops: float) -> dict[str, str]:
    step, calls = stepper(training), defaultdict(list)
    step(), step()  # Adam's state is there from the second

    def timed(label: str, kernel: Callable[..., Any], work: Work) -> Callable[..., None]:
        _, *names = signature(kernel).parameters

        def call(*arguments: Any) -> None:
            took = seconds(lambda: kernel(*arguments))
            started = time.perf_counter()
            amount = work(**dict(zip(names, arguments, strict=True)))
            calls[label].append((took, amount, time.perf_counter() - started))

        return call

    with ExitStack() as patches:
        for label, (home, name, work) in KERNELS.items():
            patches.enter_context(patch.object(home, name, timed(label, getattr(home, name), work)))
        total = seconds(lambda: [step() for _ in range(_STEPS)])
    sums = {label: np.sum(calls[label], axis=0) for label in KERNELS if calls[label]}
    total -= sum(counting for _, _, counting in sums.values())
    peak = {"uniformity": flops}
    cells = {
        label: f"{took / total:.0%} at {work / took / peak.get(label, bandwidth):.1f}"
        for label, (took, work, _) in sums.items()
    }
    rest = 1 - sum(took for took, _, _ in sums.values()) / total
    return cells | {"the rest": f"{rest:.0%}", "a step": f"{1e3 * total / _STEPS:.0f} ms"}


def main() -> None:
    options = parse_with_threads(data_parser(__doc__))
    bandwidth, flops = peaks()
    print(f"{machine()}; copy {bandwidth / 1e9:.0f} GB/s, product {flops / 1e9:.0f} GFLOP/s")
    for model, settings in MODELS.items():
        columns = [
            profile(assemble(model, options.data / name, **settings), bandwidth, flops)
            for name in DATASETS
        ]
        rows = ([label, *(column[label] for column in columns)] for label in columns[0])
        print_markdown([f"{model}: share at rate / machine's", *DATASETS], rows)


if __name__ == "__main__":
    main()
