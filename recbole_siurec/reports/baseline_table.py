"""A run's test metrics beside its baselines', as rows of text and numbers."""

from typing import Any

GROUPS = {"known_users": "known users", "new_users": "new users"}


def shown_baselines(result: dict[str, Any]) -> list[str]:
    """Buying again is no list where repeats are left out, nor is anything recent without dates."""
    hidden = {
        "buy_again": result.get("repeats") != "allow",
        "recent_popularity": "horizon" in result and not result["horizon"],
    }
    return [name for name in result["baselines"] if not hidden.get(name)]


def label_baseline(result: dict[str, Any], name: str) -> str:
    """Return a baseline's name as it is shown, such as `recent popularity (3 days)`."""
    label = name.replace("_", " ")
    window = result.get("recent_window")
    return f"{label} ({window})" if name == "recent_popularity" and window else label


def baseline_table(result: dict[str, Any], metrics: list[str]) -> list[list[Any]]:
    """The header first."""
    names = shown_baselines(result)
    table: list[list[Any]] = [
        ["users", "metric", result["model"], *(label_baseline(result, x) for x in names)]
    ]
    groups = {"all": result} | {label: result[key] for key, label in GROUPS.items()}
    for label, group in groups.items():
        for metric in metrics if group["users"] else ():
            figures = (group["baselines"][name][metric] for name in names)
            table.append([f"{label} ({group['users']:,})", metric, group["test"][metric], *figures])
    return table


def main_metrics(result: dict[str, Any]) -> list[str]:
    """The one that is compared, and the others at its cut-off."""
    metric = result["comparison"]["metric"]
    others = (
        x for x in result["test"] if x != metric and x.endswith("@" + metric.partition("@")[2])
    )
    return [*([metric] if metric in result["test"] else []), *others]
