"""A run's learning curve as a picture."""

from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from recbole_siurec.storage.pictures import write_png

_INCHES = (9, 3.4)


def draw_curve(path: Path, result: dict[str, Any], protocol_label: str) -> None:
    """Draw the loss terms and the validation metric by epoch.

    A model that ran no epoch has no curve, and gets bars of its validation metrics.

    Args:
        path: The PNG file to write.
        result: The run's result.
        protocol_label: A note on sampled negatives for the metric's axis, or an empty text.
    """
    figure = Figure(figsize=_INCHES, layout="constrained")
    figure.suptitle(f"{result['model']} on {result['dataset']}", parse_math=False)
    if result["history"]:
        loss_axes, metric_axes = figure.subplots(1, 2, sharex=True)
        _draw_losses(loss_axes, result["history"])
        _draw_validations(metric_axes, result)
        metric_label = f"validation {result['valid_metric']}\n{protocol_label}".strip()
        metric_axes.set(xlabel="epoch", ylabel=metric_label)
    else:
        axes = figure.subplots()
        axes.barh(list(result["valid"]), list(result["valid"].values()))
        axes.set(xlabel=f"validation {protocol_label}".strip())
    write_png(path, figure)


def _draw_losses(axes: Axes, history: list[dict[str, Any]]) -> None:
    epochs = [record["epoch"] for record in history]
    terms = history[0]["loss"]
    for term in terms:
        axes.plot(epochs, [record["loss"].get(term) for record in history], ".-", label=term)
    if terms:
        axes.legend()
    axes.set(xlabel="epoch", ylabel="mean loss term")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


def _draw_validations(axes: Axes, result: dict[str, Any]) -> None:
    records = [record for record in result["history"] if "valid" in record]
    if not records:
        return
    metric = result["valid_metric"]
    epochs = [record["epoch"] for record in records]
    scores = [record["valid"][metric] for record in records]
    served_score = result["valid"].get(metric, scores[0])
    if served_score in scores:
        axes.plot(epochs, scores, ".-")
    else:  # the model is blended with another after its epochs
        axes.plot(epochs, scores, ".-", label="the trained part alone")
        axes.axhline(served_score, color="C1", label=f"{result['model']}, as served")
    axes.axvline(result["best_epoch"], color="grey", linestyle=":", label="best epoch")
    axes.legend()
