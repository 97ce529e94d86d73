"""RecBole's `transform`, which changes each batch of a sequential model, and its parameters."""

from collections.abc import Mapping
from typing import Any

from recbole_siurec.config.fields import Section, Share, check
from recbole_siurec.errors import InputError, suggestion

# Each transform, and the settings that it reads.
PARAMETERS = {
    "mask_itemseq": ("mask_ratio", "ft_ratio"),
    "inverse_itemseq": (),
    "crop_itemseq": ("eta",),
    "reorder_itemseq": ("beta",),
    "user_defined": (),
}


class TransformSettings(Section):
    mask_ratio: Share
    ft_ratio: Share = 0
    eta: Share
    beta: Share


def check_transform(values: Mapping[str, Any]) -> None:
    """Refuse a transform that does not exist, or whose parameters are missing or out of range."""
    name = values["transform"]
    if name not in PARAMETERS:
        raise InputError(
            f"transform cannot be {name!r}: expected one of {', '.join(PARAMETERS)}."
            f"{suggestion(name, PARAMETERS)}"
        )
    for key in PARAMETERS[name]:
        if key in values:
            check(TransformSettings, {key: values[key]}, f"transform {name}")
        elif TransformSettings.model_fields[key].is_required():
            raise InputError(f"transform: {name} needs {key}, between 0 and 1. Add --{key}.")
    if name == "mask_itemseq" and values["mask_ratio"] * values["MAX_ITEM_LIST_LENGTH"] < 1:
        raise InputError(
            "mask_ratio: times MAX_ITEM_LIST_LENGTH it is below 1, so no item would be masked."
        )
