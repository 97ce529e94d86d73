"""CompGCN's ways of composing an entity's vector with a relation's."""

from typing import Any

import torch
from torch import Tensor


def compose(operator: str, x: Tensor, z: Tensor) -> Tensor:
    if operator == "sub":
        return x - z
    if operator == "add":
        return x + z
    if operator == "mult":
        return x * z
    width = x.shape[-1]
    return torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(z).conj(), n=width) / width**0.5


def fold(operator: str, z: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """For one relation z, the M and b with compose(x, z) @ weight = x @ M + b."""
    identity = torch.eye(len(weight), dtype=z.dtype, device=z.device)
    offset = compose(operator, torch.zeros_like(z), z)
    return (compose(operator, identity, z) - offset) @ weight, offset @ weight


class Spectrum(torch.autograd.Function):
    """Each row's real Fourier transform. Torch's own backward pads it to a full complex one."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.width = x.shape[1]
        return torch.fft.rfft(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        # The inverse transform counts twice every frequency that has a mirror image.
        mirrored = 2 * torch.arange(grad.shape[1], device=grad.device) % ctx.width != 0
        halved = (
            torch.view_as_real(grad.resolve_conj())
            * (1 - mirrored[:, None] / 2).expand(-1, 2).contiguous()
        )
        return torch.fft.irfft(torch.view_as_complex(halved), n=ctx.width, norm="forward")


def from_spectrum(weight: Tensor) -> Tensor:
    """The matrix that takes a spectrum (real and imaginary parts in turn) back, then applies W."""
    width = len(weight)
    basis = torch.eye(2 * (width // 2 + 1), dtype=weight.dtype, device=weight.device)
    back = torch.fft.irfft(torch.view_as_complex(basis.unflatten(1, (-1, 2))), n=width)
    return back @ weight / width**0.5
