"""Accuracy against diversity for a finished run: greedy MAP beside maximal marginal relevance.

python -m benchmarks.diversity RUN [--plot=FILE.png]
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from benchmarks.tables import print_markdown
from benchmarks.timing import machine, parse_with_threads, seconds
from recbole_siurec.evaluation.list_metrics import USER_METRICS, find_hits
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.inference.diversity import diversify, scaled_quality
from recbole_siurec.inference.runs.open_run import OpenRun

CANDIDATES = 100
TOP = 10
LEVELS = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85, 0.95, 1)
_USERS_PER_BLOCK = 256


def by_map(
    scores: np.ndarray, items: np.ndarray, features: np.ndarray, diversity: float
) -> np.ndarray:
    return diversify(scores, items, lambda indices: features[indices], TOP, diversity)[1]


def by_mmr(
    scores: np.ndarray, items: np.ndarray, features: np.ndarray, diversity: float
) -> np.ndarray:
    """Carbonell and Goldstein: quality, less the similarity to the nearest item already picked."""
    quality = scaled_quality(scores)
    lists = []
    for start in range(0, len(items), _USERS_PER_BLOCK):
        block = slice(start, start + _USERS_PER_BLOCK)
        vectors = features[items[block]]
        rows = np.arange(len(vectors))
        gains = (1 - diversity) * quality[block]
        nearest = np.zeros_like(gains)
        picks = []
        for _ in range(TOP):
            pick = (gains - diversity * nearest).argmax(1)
            gains[rows, pick] = -np.inf
            nearest = np.maximum(nearest, (vectors @ vectors[rows, pick, :, None])[..., 0])
            picks.append(pick)
        lists.append(np.take_along_axis(items[block], np.stack(picks, axis=1), 1))
    return np.vstack(lists)


METHODS: dict[str, Callable[..., np.ndarray]] = {"greedy MAP": by_map, "MMR": by_mmr}


def draw(path: Path, figures: dict[str, np.ndarray]) -> None:
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    labels = ("intra-list diversity, mean 1 − S", "catalogue coverage, %")
    for column, axes in enumerate(figure.subplots(1, 2, sharey=True), 1):
        for name, rows in figures.items():
            axes.plot(rows[:, column], rows[:, 0], ".-", label=name)
        for level, row in zip(LEVELS, figures["greedy MAP"], strict=True):
            if level in (0, 0.5, 0.85, 1):
                axes.annotate(str(level), row[[column, 0]], (4, 3), textcoords="offset points")
        axes.set(xlabel=labels[column - 1], ylabel=f"test NDCG@{TOP}" if column == 1 else "")
    axes.legend()
    figure.savefig(path, dpi=80)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--plot", type=Path)
    options = parse_with_threads(parser)
    run = OpenRun(options.run)
    test = run.arrays.pairs(("test",))
    users = np.flatnonzero(np.diff(test.indptr))
    seen = run.arrays.pairs(("train", "valid"))[users]
    trained = run.torch_model
    best = top_items(trained.model, trained.dataset, torch.from_numpy(users), seen, CANDIDATES)
    candidates = [tensor.numpy() for tensor in best]
    features = run.scorer.diversity_rows(np.arange(test.shape[1]))

    def measured(lists: np.ndarray) -> list[float]:
        hits = find_hits(lists, test[users])
        ndcg = USER_METRICS["ndcg"](hits, np.diff(test.indptr)[users])[:, -1].mean()
        distances = 1 - features[lists] @ features[lists].mT
        mean_distance = np.triu(distances, 1).sum((1, 2)).mean() / (TOP * (TOP - 1) / 2)
        return [ndcg, mean_distance, 100 * len(np.unique(lists)) / (len(features) - 1)]

    figures = {
        name: np.array([measured(rerank(*candidates, features, level)) for level in LEVELS])
        for name, rerank in METHODS.items()
    }
    print_markdown(
        ["method", "diversity", f"NDCG@{TOP}", "intra-list diversity", "coverage, %"],
        (
            [name, level, f"{row[0]:.4f}", f"{row[1]:.3f}", f"{row[2]:.1f}"]
            for name, rows in figures.items()
            for level, row in zip(LEVELS, rows, strict=True)
        ),
    )
    together = seconds(lambda: by_map(*candidates, features, 0.5)) / len(users)
    singly = [(candidates[0][[row]], candidates[1][[row]]) for row in range(min(500, len(users)))]
    alone = seconds(lambda: [by_map(*one, features, 0.5) for one in singly]) / len(singly)
    print(f"\n{1e3 * together:.3f} ms a user; {1e3 * alone:.2f} ms for one alone. {machine()}")
    if options.plot:
        draw(options.plot, figures)


if __name__ == "__main__":
    main()
