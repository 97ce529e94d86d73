"""Validation accuracy against training time: our models, stock LightGCN and `implicit`'s ALS.

python -m benchmarks.accuracy_by_time --data=DIR --picture=docs/accuracy-by-time.png

Clocks start with the data loaded and the kernels compiled. Ours run on through their own
validations and trials. The rivals' stand still while they are scored, and while ALS is tuned.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from implicit.cpu.als import AlternatingLeastSquares
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.rivals import Apart
from benchmarks.tables import print_markdown
from benchmarks.timing import assemble, data_parser, machine, parse_with_threads, seconds
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

METRIC = "ndcg@10"
MARKS = (1, 3, 10, 30, 90)  # seconds; what has not ended by the last is cut off there
_CHOOSERS = ("NormEASE", "SIURecPlus")
Curve = list[tuple[float, float]]


def ours(model: str, folder: Path) -> Curve:
    """A model that chooses its settings has only its end to show."""
    brief = {"item_solver": "iterative", "item_trials": 2} if model in _CHOOSERS else {}
    assemble(model, "ml-100k", epochs=2, **brief).fit(verbose=False)  # compiles its kernels
    flags = {"graph_trials": 0} if model == "SIURec" else {}  # a curve has no place for probes
    training, curve, started = assemble(model, folder, **flags), [], time.perf_counter()

    def note() -> None:
        took = time.perf_counter() - started
        if took > MARKS[-1]:
            raise TimeoutError
        curve.append((took, training.trainer.history[-1]["valid"][METRIC]))

    with suppress(TimeoutError):
        plan = Plan(after_epoch=None if model in _CHOOSERS else note)
        end = training.fit(verbose=False, plan=plan)[METRIC]
        curve.append((time.perf_counter() - started, end))
    return curve


def scorer(training: TrainingSetup) -> Callable[[Any, Any], float]:
    ranking, trainer = training.valid_data, training.trainer

    def score(users: Any, items: Any) -> float:
        asked, items = torch.as_tensor(users)[ranking.users], torch.as_tensor(items)
        lists = training.model.kernels.top_items(asked, items, ranking.seen, 20)[1]
        ranking.collect_lists(lists, trainer.eval_collector)
        return trainer._collected_metrics()[METRIC]

    return score


def stock(folder: Path, training: TrainingSetup) -> Iterator[tuple[float, float]]:
    """With RecBole's defaults."""
    with Apart() as process:
        process.load(folder, {"topk": [10, 20]})
        step, took = process.steppers()[0]["stock"], 0.0
        for mark in np.geomspace(MARKS[0], MARKS[-1], 13):
            while took + (last := seconds(step)) < mark - last:
                took += last
            took += last
            yield took, scorer(training)(*process.vectors(training.train_data.dataset))


def als(training: TrainingSetup) -> Curve:
    """The best of nine settings, at width 64."""
    pairs, score = sp.csr_matrix(training.model.interactions, dtype=np.float32), scorer(training)

    def curve(l2: float, confidence: float) -> Iterator[tuple[float, float]]:
        threads, took = torch.get_num_threads(), 0.0
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(64, l2, confidence, num_threads=threads, random_state=0)
            for model.iterations in (1, 1, 2, 4, 7):
                took += seconds(lambda: model.fit(pairs, show_progress=False))
                yield took, score(model.user_factors, model.item_factors)

    curves = (list(curve(*each)) for each in product((1, 10, 100), (1, 5, 30)))
    return max(curves, key=lambda points: max(score for _, score in points))


def best_by(curve: Curve, mark: float) -> str:
    scores = [score for took, score in curve if took <= mark]
    return f"{max(scores):.4f}" if scores else ""


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--datasets", nargs="+", default=["beauty-paper", "ml-1m-paper"])
    parser.add_argument("--picture", type=Path, default=Path("accuracy-by-time.png"))
    options = parse_with_threads(parser)
    del sys.argv[1:]  # RecBole would read them as settings
    figure, rows = Figure(figsize=(10, 3.8), layout="constrained"), []
    panels = figure.subplots(1, len(options.datasets), squeeze=False)[0]
    for name, axes in zip(options.datasets, panels, strict=True):
        folder = options.data / name
        judge = assemble("LightGCN", folder)
        curves = {"stock LightGCN": list(stock(folder, judge)), "implicit's ALS": als(judge)}
        curves |= {x: ours(x, folder) for x in ("LightGCN", "SIURec", *_CHOOSERS)}
        for label, curve in curves.items():
            times, scores = zip(*curve, strict=True)
            style = "-" if len(curve) > 1 else "o"
            axes.plot(times, np.maximum.accumulate(scores), style, label=label)
            best = (best_by(curve, mark) for mark in MARKS)
            rows.append([name, label, *best, f"{max(scores):.4f} at {times[-1]:.0f} s"])
        axes.set(title=name, xscale="log", xlabel="seconds", ylabel="best validation NDCG@10")
    panels[-1].legend()
    figure.savefig(options.picture, dpi=90)
    print(machine())
    print_markdown(["data", "model", *(f"{mark} s" for mark in MARKS), "end"], rows)


if __name__ == "__main__":
    main()
