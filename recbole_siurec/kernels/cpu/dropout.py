"""Dropout without a stored mask: a hash of each entry's place decides it, in both directions."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.cpu.jit import array, inlined
from recbole_siurec.kernels.cpu.team import parallel, stretch

_u32 = np.uint32
Mask = tuple[int, int, np.float32]


def draw_mask(share: float) -> Mask:
    """A seed, the lowest hash that is kept, and the factor on what is kept."""
    return int(torch.randint(2**32, ())), int(share * 2**32), np.float32(1 / (1 - share))


@inlined
def is_kept(seed: Any, cut: Any, place: Any) -> Any:
    """Unlike a generator, a hash vectorises and ignores the threads."""
    bits = _u32(_u32(_u32(place) * _u32(0x9E3779B1)) + _u32(seed))
    bits = _u32(_u32(bits ^ (bits >> _u32(16))) * _u32(0x85EBCA6B))
    return _u32(_u32(bits ^ (bits >> _u32(13))) * _u32(0xC2B2AE35)) >= _u32(cut)


@parallel
def _drop(team: int, x: Any, seed: int, cut: int, boost: Any, out: Any) -> None:
    for place in stretch(team, len(x)):
        out[place] = x[place] * (boost if is_kept(seed, cut, place) else np.float32(0))


def _masked(x: Tensor, mask: Mask) -> Tensor:
    out = x.new_empty(x.shape)
    _drop(array(x).reshape(-1), *mask, out.numpy().reshape(-1))
    return out


class Dropout(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, share: float) -> Tensor:
        ctx.mask = draw_mask(share)
        return _masked(x, ctx.mask)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return _masked(grad, ctx.mask), None
