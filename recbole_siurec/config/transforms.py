"""RecBole's `transform`, which changes each batch of a sequential model, and its parameters."""

from collections.abc import Mapping
from typing import Any

from pydantic import Field

from recbole_siurec.config.fields import Section, Share, check_values
from recbole_siurec.errors import InputError, suggestion

# Each transform, and the settings that it reads.
TRANSFORM_KEYS = {
    "mask_itemseq": ("mask_ratio", "ft_ratio"),
    "inverse_itemseq": (),
    "crop_itemseq": ("eta",),
    "reorder_itemseq": ("beta",),
    "user_defined": (),
}


class TransformSettings(Section):
    """The parameters of RecBole's transforms."""

    mask_ratio: Share = Field(description="mask_itemseq hides this share of a sequence's items.")
    ft_ratio: Share = Field(
        0, description="In this share of the batches, mask_itemseq hides only the last item."
    )
    eta: Share = Field(description="crop_itemseq keeps this share of a sequence.")
    beta: Share = Field(description="reorder_itemseq shuffles this share of a sequence.")


def check_transform(values: Mapping[str, Any]) -> None:
    """Refuse a transform in `values` that does not exist, or lacks a valid parameter."""
    name = values["transform"]
    if name not in TRANSFORM_KEYS:
        raise InputError(
            f"transform cannot be {name!r}: expected one of {', '.join(TRANSFORM_KEYS)}."
            f"{suggestion(name, TRANSFORM_KEYS)}"
        )
    for key in TRANSFORM_KEYS[name]:
        if key in values:
            check_values(TransformSettings, {key: values[key]}, f"transform {name}")
        elif TransformSettings.model_fields[key].is_required():
            raise InputError(f"transform: {name} needs {key}, between 0 and 1. Add --{key}.")
    if name == "mask_itemseq" and values["mask_ratio"] * values["MAX_ITEM_LIST_LENGTH"] < 1:
        raise InputError(
            "mask_ratio: times MAX_ITEM_LIST_LENGTH it is below 1, so no item would be masked."
        )
