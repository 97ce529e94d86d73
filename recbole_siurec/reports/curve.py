"""The learning curve as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recbole_siurec.storage.atomic import atomic_path


def _by_epoch(figure: Figure, result: dict[str, Any], metric_label: str) -> None:
    history, metric = result["history"], result["valid_metric"]
    losses, scores = figure.subplots(1, 2, sharex=True)
    epochs = [record["epoch"] for record in history]
    for term in history[0]["loss"]:
        losses.plot(epochs, [record["loss"].get(term) for record in history], ".-", label=term)
        losses.legend()
    losses.set(xlabel="epoch", ylabel="mean loss term")
    losses.xaxis.set_major_locator(MaxNLocator(integer=True))
    if validated := [record for record in history if "valid" in record]:
        figures = [record["valid"][metric] for record in validated]
        served = result["valid"].get(metric, figures[0])
        part = None if served in figures else "the trained part alone"
        scores.plot([record["epoch"] for record in validated], figures, ".-", label=part)
        if part:
            scores.axhline(served, color="C1", label=f"{result['model']}, as served")
        scores.axvline(result["best_epoch"], color="grey", linestyle=":", label="best epoch")
        scores.legend()
    scores.set(xlabel="epoch", ylabel=f"validation {metric}\n{metric_label}".strip())


def _at_the_end(figure: Figure, result: dict[str, Any], metric_label: str) -> None:
    """A model that ran no epoch has no curve."""
    axes = figure.subplots()
    axes.barh(list(result["valid"]), list(result["valid"].values()))
    axes.set(xlabel=f"validation {metric_label}".strip())


def draw_curve(path: Path, result: dict[str, Any], metric_label: str) -> None:
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle(f"{result['model']} on {result['dataset']}", parse_math=False)
    (_by_epoch if result["history"] else _at_the_end)(figure, result, metric_label)
    with atomic_path(path) as temporary:
        figure.savefig(temporary, format="png", dpi=110)
