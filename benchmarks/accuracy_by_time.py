"""SIURec's defaults and our iALS against `implicit`'s ALS, by validation NDCG@10 and by time.

python -m benchmarks.accuracy_by_time --data=DIR --picture=docs/pictures/accuracy-by-time.png

All have width 64. Clocks start with the data loaded and the kernels compiled. SIURec's runs on
through its window, its start, any probes and its validations. The others' stand still while they
are tuned and scored. Finished parts are kept in `--output`, so a second call resumes.

`implicit` has the best of five settings and four numbers of sweeps, chosen on this validation data.
Our iALS takes over those settings, and is not tuned itself. The curves are scored on at most 10,000
validation users. Globo is split at random within each user.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from implicit.cpu.als import AlternatingLeastSquares
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from benchmarks.tables import print_markdown
from benchmarks.timing import assemble, data_parser, machine, parse_with_threads, seconds
from recbole_siurec.models.siurec.start import als_vectors
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup

METRIC = "ndcg@10"
WIDTH = 64
DATASETS = ["beauty-paper", "ml-1m-paper", "gowalla-lightgcn", "globo-clicks/events.parquet"]
ALS_GRID = [(30, 1), (30, 10), (100, 30), (200, 40), (600, 100)]  # L2, confidence
SWEEPS = (2, 4, 8, 15)
STAGES = ["tune", "parts", "times"]


class Point(NamedTuple):
    """A score on the validation users that SIURec's epochs are judged by, and when it was had."""

    seconds: float
    score: float


def score_vectors(judge: TrainingSetup, users: Any, items: Any, sampled: bool = True) -> float:
    trainer = judge.trainer
    ranking = trainer._sample_validation(judge.valid_data, False) if sampled else judge.valid_data
    queries = torch.as_tensor(users)[ranking.users]
    _, lists = judge.model.kernels.top_items(queries, torch.as_tensor(items), ranking.seen, 20)
    ranking.collect_lists(lists, trainer.eval_collector)
    return trainer._collected_metrics()[METRIC]


def implicit_sweeps(
    judge: TrainingSetup, l2: float, confidence: float
) -> Iterator[tuple[Point, AlternatingLeastSquares]]:
    """Yield the model after each number of `SWEEPS`."""
    pairs = sp.csr_matrix(judge.model.interactions, dtype=np.float32)
    threads = torch.get_num_threads()
    took = 0.0
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(WIDTH, l2, confidence, num_threads=threads, random_state=0)
    for model.iterations in np.diff([0, *SWEEPS]).tolist():
        with threadpool_limits(1, "blas"):
            took += seconds(lambda: model.fit(pairs, show_progress=False))
        yield Point(took, score_vectors(judge, model.user_factors, model.item_factors)), model


def ials_sweeps(
    judge: TrainingSetup, source: Path, l2: float, confidence: float
) -> Iterator[Point]:
    """Yield our iALS's point after each number of `SWEEPS`, on `implicit`'s loss."""
    # The two losses then differ only by the scale of the scores. A confidence of 1 is a limit.
    unobserved_weight = 1 / max(confidence - 1, 0.1)
    same = {"unobserved_weight": unobserved_weight, "reg_weight": l2 / confidence, "reg_power": 0}
    model = assemble("iALS", source, embedding_size=WIDTH, **same).model
    for sweeps in SWEEPS:
        model.settings = model.settings.model_copy(update={"sweeps": sweeps})
        started = time.perf_counter()
        fitted = model.fit()
        took = time.perf_counter() - started
        yield Point(took, score_vectors(judge, *fitted.values()))


def tune(source: Path) -> dict[str, Any]:
    """Return the best settings of `implicit`, and its score with them on all validation users."""
    judge = assemble("SIURec", source)
    best: dict[str, Any] = {"sampled": 0}
    for l2, confidence in ALS_GRID:
        for point, model in implicit_sweeps(judge, l2, confidence):
            if point.score > best["sampled"]:
                best = {"l2": l2, "confidence": confidence, "sampled": point.score}
                vectors = model.user_factors.copy(), model.item_factors.copy()
    return best | {"score": score_vectors(judge, *vectors, sampled=False)}


def parts(source: Path) -> dict[str, float]:
    """Return the scores of SIURec's start, before and after the layers, and without uniformity."""
    training = assemble("SIURec", source, variant="FSI")
    model = training.model
    start = als_vectors(model.kernels, model.interactions, model.table.detach(), 8, model.seed)
    scores = {"ALS": score_vectors(training, *start, sampled=False)}
    training.trainer._prepare(training.train_data)
    scores["layers"] = score_vectors(training, *model.vectors(), sampled=False)
    return scores | {"trained": training.fit(verbose=False)[METRIC]}


def times(source: Path, l2: float, confidence: float) -> dict[str, Any]:
    """Return the curve of each contender, and SIURec's final score on all validation users."""
    training = assemble("SIURec", source)
    curves = {"implicit": [point for point, _ in implicit_sweeps(training, l2, confidence)]}

    curves["iALS"] = list(ials_sweeps(training, source, l2, confidence))
    curves["SIURec"] = []
    started = time.perf_counter()

    def note_epoch() -> None:
        score = training.trainer.history[-1]["valid"][METRIC]
        curves["SIURec"].append(Point(time.perf_counter() - started, score))

    score = training.fit(verbose=False, plan=Plan(after_epoch=note_epoch))[METRIC]
    return {"curves": curves, "score": score}


def time_to_reach(curve: list[Point], target: float, unit: float) -> str:
    reached = [point.seconds for point in curve if point.score >= target]
    if not reached:
        return f"{max(point.score for point in curve) / target:.1%} of it at {curve[-1][0]:.1f}"
    return f"{reached[0]:.1f} ({reached[0] / unit:.1f}×)"


def kept(file: Path, compute: Callable[..., Any], *arguments: Any) -> Any:
    """Return what `file` holds, after computing it if it is missing."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(compute(*arguments)))
    return json.loads(file.read_text())


def report(results: dict[str, dict[str, Any]], picture: Path) -> None:
    figure = Figure(figsize=(3 * len(results), 3), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    score_rows = []
    time_rows = []
    for (name, result), axes in zip(results.items(), panels, strict=True):
        scores = [result["tune"]["score"], *result["parts"].values(), result["times"]["score"]]
        score_rows.append([name, *(f"{score:.4f}" for score in scores)])
        curves = {
            label: [Point(*point) for point in points]
            for label, points in result["times"]["curves"].items()
        }
        best = max(curves["implicit"], key=lambda point: point.score)
        ours = (time_to_reach(curves[key], best.score, best.seconds) for key in ("iALS", "SIURec"))
        ends = (f"{curve[-1].seconds:.1f}" for curve in curves.values())
        time_rows.append([name, f"{best.seconds:.1f}", *ours, " / ".join(ends)])
        for label, curve in curves.items():
            axes.plot(*zip(*curve, strict=True), ".-", label=label)
        axes.set(title=name, xscale="log", xlabel="seconds", ylim=(0.7 * best.score, None))
    panels[0].set(ylabel="validation NDCG@10")
    panels[0].legend()
    figure.savefig(picture, dpi=90)
    print(machine())
    columns = ["implicit", "our start's ALS", "through the layers", "trained", "with uniformity"]
    print_markdown([METRIC, *columns], score_rows)
    print_markdown(["seconds to implicit's best", "implicit", "iALS", "SIURec", "ends"], time_rows)


def main() -> None:
    parser = data_parser(__doc__)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--stages", nargs="+", default=STAGES, choices=STAGES)
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy-by-time"))
    parser.add_argument("--picture", type=Path, default=Path("accuracy-by-time.png"))
    options = parse_with_threads(parser)
    del sys.argv[1:]  # RecBole would read them as settings
    assemble("SIURec", "ml-100k", epochs=1, window_steps=2).fit(verbose=False)  # compiles kernels

    results = {}
    for dataset in options.datasets:
        name = Path(dataset).parts[0]
        source = options.data / dataset
        folder = options.output / name
        tuned = kept(folder / "tune.json", tune, source)
        results[name] = {"tune": tuned}
        if "parts" in options.stages:
            results[name]["parts"] = kept(folder / "parts.json", parts, source)
        if "times" in options.stages:
            als_settings = tuned["l2"], tuned["confidence"]
            results[name]["times"] = kept(folder / "times.json", times, source, *als_settings)
    if {"parts", "times"} <= set(options.stages):
        report(results, options.picture)


if __name__ == "__main__":
    main()
