"""Re-ranking candidate lists, so that their items differ from one another."""

import torch
from torch import Tensor

from recbole_siurec.kernels.functional import unit_rows
from recbole_siurec.nn.dpp import greedy_map

_FLOATS_PER_BLOCK = 1 << 21


def similarity_features(vectors: Tensor, signs_matter: bool = True) -> Tensor:
    """Rows whose inner products are (1 + cos) / 2; or cos, where a row's sign means nothing."""
    unit = unit_rows(vectors.float())
    return torch.nn.functional.pad(unit, (0, 1), value=1) / 2**0.5 if signs_matter else unit


def scaled_quality(scores: Tensor) -> Tensor:
    """Each list's scores from 0 to 1; NaN in its empty places."""
    filled = scores.isfinite()
    lowest = scores.where(filled, torch.inf).amin(1, keepdim=True)
    quality = (scores - lowest) / (scores[:, :1] - lowest).clamp_min(1e-30)
    return quality.where(filled, torch.nan)


def diversify(
    scores: Tensor, items: Tensor, features: Tensor, top: int, diversity: float
) -> tuple[Tensor, Tensor]:
    """`top` of each row's candidates, which come best first, with their unchanged scores."""
    step = max(1, _FLOATS_PER_BLOCK // (items.shape[1] * max(top, features.shape[1])))
    blocks = zip(items.split(step), scaled_quality(scores).split(step), strict=True)
    picks = torch.cat(
        [greedy_map(features[ids], quality, top, diversity) for ids, quality in blocks]
    )
    return scores.gather(1, picks), items.gather(1, picks)
