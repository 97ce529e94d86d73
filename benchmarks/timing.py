"""Timing that compares within one run: contenders take turns, and the median round counts."""

import argparse
import os
import platform
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from statistics import median
from typing import Any

import torch

from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.settings import resolve
from recbole_siurec.training.setup import TrainingSetup

_SECONDS_A_TURN = 0.5


def data_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of the data sets")
    return parser


def parse_with_threads(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    keep_freed_pages()  # as the command line does
    return options


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def take_turns(contenders: Mapping[str, Callable[[], object]], rounds: int = 7) -> dict[str, float]:
    """Seconds a call, after a call that warms up."""
    for work in contenders.values():
        work()
    means: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            times = [seconds(work)]
            while sum(times) < _SECONDS_A_TURN:
                times.append(seconds(work))
            means[name].append(sum(times) / len(times))
    return {name: median(times) for name, times in means.items()}


def endless(batches: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from batches


def assemble(
    model: str, dataset: Path | str, recipe: str | None = None, **flags: Any
) -> TrainingSetup:
    settings = resolve(model, dataset, recipe, None, {"use_gpu": False, **flags})[0].complete()
    return TrainingSetup(settings, read_splits(settings, find_data(settings, dataset)))


def stepper(training: TrainingSetup) -> Callable[[], object]:
    """One call draws a batch and makes one update."""
    batches = endless(training.trainer._prepare(training.train_data))  # SIURec solves its weights
    training.model.train()
    return lambda: training.trainer._step(next(batches), 0)


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    name = next((line.split(": ")[1] for line in lines if "model name" in line), platform.machine())
    libraries = ", ".join(f"{each} {version(each)}" for each in ("torch", "numba", "recbole"))
    return (
        f"{name}, {torch.backends.cpu.get_cpu_capability()}, {os.cpu_count()} cores, "
        f"{torch.get_num_threads()} threads; {libraries}"
    )
