"""A run's test metrics beside those of its baselines, as rows of text and numbers."""

from typing import Any

_USER_GROUPS = {"known_users": "known users", "new_users": "new users"}


def has_next_period(result: dict[str, Any]) -> bool:
    """Return whether the main figures of a `result` are those of lists for the next period."""
    return result.get("predict") != ["next_item"]


def next_item_figures(result: dict[str, Any]) -> dict[str, Any] | None:
    """Return what a `result` says of the next item, in the form of a result, if anything."""
    figures = result.get("next_item")
    if not figures or not figures["test"]:
        return None
    return figures | {"model": result["model"], "counted": "next items"}


def shown_baselines(result: dict[str, Any]) -> list[str]:
    """Return the names of the baselines in a run's `result` that are worth showing.

    Where repeats are left out, buying again is the same as recent popularity. For a log without
    times, recent popularity is the same as popularity.
    """
    redundant = set()
    if result.get("repeats") != "allow":
        redundant.add("buy_again")
    if "horizon" in result and not result["horizon"]:
        redundant.add("recent_popularity")
    return [name for name in result["baselines"] if name not in redundant]


def label_baseline(result: dict[str, Any], name: str) -> str:
    """Return how the baseline `name` of `result` is shown, as in `recent popularity (3 days)`."""
    label = name.replace("_", " ")
    window = result.get("recent_window")
    if name == "recent_popularity" and window:
        return f"{label} ({window})"
    return label


def baseline_table(result: dict[str, Any], metrics: list[str]) -> list[list[Any]]:
    """Lay out the test of `fit` or `evaluate`, with a column for the model and for each baseline.

    Args:
        result: The command's result.
        metrics: The metrics to show, such as `ndcg@10`.

    Returns:
        A header, and then a row for each metric: for all users, the known ones and the new ones.
        A group without users has no rows.
    """
    baselines = shown_baselines(result)
    baseline_labels = [label_baseline(result, name) for name in baselines]
    table: list[list[Any]] = [
        [result.get("counted", "users"), "metric", result["model"], *baseline_labels]
    ]
    groups = {"all": result} | {label: result[key] for key, label in _USER_GROUPS.items()}
    for label, group in groups.items():
        if not group["users"]:
            continue
        for metric in metrics:
            baseline_values = [group["baselines"][name][metric] for name in baselines]
            users = f"{label} ({group['users']:,})"
            table.append([users, metric, group["test"][metric], *baseline_values])
    return table


def main_metrics(result: dict[str, Any]) -> list[str]:
    """Return the test metrics of `result` at its comparison's cut-off, the compared one first."""
    compared = result["comparison"]["metric"]
    cutoff = compared.partition("@")[2]
    metrics = [metric for metric in result["test"] if metric.endswith(f"@{cutoff}")]
    return sorted(metrics, key=lambda metric: metric != compared)
