"""Accuracy against diversity for a finished run: greedy MAP beside maximal marginal relevance.

python -m benchmarks.diversity RUN --plot=docs/diversity.png
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from recbole.evaluator.metrics import NDCG
from recbole_siurec.serving.diversity import diversify, scaled_quality, similarity_features
from torch import Tensor

from benchmarks.tables import print_markdown
from benchmarks.timing import machine, parse_with_threads, seconds
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.inference.runs.open_run import OpenRun

CANDIDATES, TOP = 100, 10
LEVELS = (0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85, 0.95, 1)


def by_map(scores: Tensor, items: Tensor, features: Tensor, diversity: float) -> Tensor:
    return diversify(scores, items, features, TOP, diversity)[1]


def by_mmr(scores: Tensor, items: Tensor, features: Tensor, diversity: float) -> Tensor:
    """Carbonell and Goldstein: quality, less the similarity to the nearest item already picked."""
    lists = []
    for ids, quality in zip(items.split(256), scaled_quality(scores).split(256), strict=True):
        own, rows, picks = features[ids], torch.arange(len(ids)), []
        merit, nearest = (1 - diversity) * quality, torch.zeros_like(quality)
        for _ in range(TOP):
            picks.append((merit - diversity * nearest).argmax(1))
            merit[rows, picks[-1]] = -torch.inf
            nearest = nearest.maximum((own @ own[rows, picks[-1], :, None])[..., 0])
        lists.append(ids.gather(1, torch.stack(picks, dim=1)))
    return torch.cat(lists)


METHODS: dict[str, Callable[..., Tensor]] = {"greedy MAP": by_map, "MMR": by_mmr}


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
    candidates = top_items(
        run.torch_model.model, run.torch_model.dataset, torch.from_numpy(users), seen, CANDIDATES
    )
    features = similarity_features(torch.from_numpy(run.scorer.item_vectors))

    def measured(lists: Tensor) -> list[float]:
        hits = test[users.repeat(TOP), lists.flatten().numpy().copy()].reshape(lists.shape)
        ndcg = (
            NDCG(run.torch_model.dataset.config)
            .metric_info(hits, np.diff(test.indptr)[users])[:, -1]
            .mean()
        )
        apart = (1 - features[lists] @ features[lists].mT).triu(1).sum((1, 2)).mean().item()
        return [
            ndcg,
            apart / (TOP * (TOP - 1) / 2),
            100 * len(lists.unique()) / (len(features) - 1),
        ]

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
