"""Dropout without a stored mask: a hash of each entry's position decides it, in both passes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.hashing import N_HASHES, draw_seed, hash_position
from recbole_siurec.kernels.cpu.jit import Floats, as_array, inlined
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel
from recbole_siurec.kernels.functional import AutogradContext


class Mask(NamedTuple):
    """All that decides one dropout.

    Attributes:
        seed: The seed of the hash.
        threshold: The lowest hash that is kept.
        scale: The factor on the entries that are kept.
    """

    seed: int
    threshold: int
    scale: np.float32


def draw_mask(share: float) -> Mask:
    """Return a new mask that drops this `share` of the entries."""
    return Mask(draw_seed(), int(share * N_HASHES), np.float32(1 / (1 - share)))


@inlined
def is_kept(seed: int, threshold: int, position: int) -> np.bool_:
    """Return whether an entry survives.

    Args:
        seed: The mask's seed.
        threshold: The mask's threshold.
        position: The entry's index in the flattened tensor.
    """
    return hash_position(seed, position) >= np.uint32(threshold)


@parallel
def _drop(
    thread: int, x: Floats, seed: int, threshold: int, scale: np.float32, out: Floats
) -> None:
    for index in even_share(thread, len(x)):
        out[index] = x[index] * (scale if is_kept(seed, threshold, index) else np.float32(0))


def _apply_mask(x: Tensor, mask: Mask) -> Tensor:
    out = x.new_empty(x.shape)
    _drop(as_array(x).reshape(-1), *mask, out.numpy().reshape(-1))
    return out


class Dropout(torch.autograd.Function):
    """`Kernels.dropout`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor, share: float) -> Tensor:
        ctx.mask = draw_mask(share)
        return _apply_mask(x, ctx.mask)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, None]:
        return _apply_mask(grad, ctx.mask), None
