"""Warning of settings that have no effect in a benchmark, where a flag is meant for many models."""

from recbole_siurec.commands.unused_settings import (
    find_unused_settings,
    require_known_keys,
    warn_of_unused,
)
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.studies.plan import DatasetPlan
from recbole_siurec.studies.shared_data import SharedData

_Reasons = dict[str, str]  # for each key without an effect, why that is so


def warn_of_unused_in_plan(plan: DatasetPlan, data: SharedData) -> None:
    """Warn of the settings in `plan` that have no effect on `data`.

    A setting that is swept or searched must have an effect on that very model. For any other, it is
    enough that one of the models which have its value makes use of it.
    """
    findings: list[tuple[Settings, _Reasons]] = []
    for contender in plan.contenders:
        settings = contender.settings
        varied_keys = [key for key, sweep in plan.sweeps.items() if contender.label in sweep.model]
        varied_keys += [dimension.key for dimension in contender.space]
        require_known_keys(settings, data.splits_for(settings), varied_keys)
        try:
            reasons = find_unused_settings(settings, data.splits_for(settings), varied_keys)
        except InputError:  # a model that lacks a package fails alone, when it is run
            continue
        for key in varied_keys:
            if key in reasons:
                warn_of_unused({f"{contender.label}: {key}": reasons.pop(key)})
        findings.append((settings, reasons))

    for settings, reasons in findings:
        for key, reason in reasons.items():
            if _is_unused_by_all(key, settings, findings):
                warn_of_unused({key: reason})


def _is_unused_by_all(
    key: str, settings: Settings, findings: list[tuple[Settings, _Reasons]]
) -> bool:
    """Return whether `key` has no effect on any model that was given the same value for it."""
    top_key = key.partition(".")[0]
    return all(
        key in reasons
        for other, reasons in findings
        if top_key in other.chosen and other[top_key] == settings[top_key]
    )
