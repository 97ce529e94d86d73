"""CompGCN's ways of composing an entity's vector with a relation's."""

import torch
from torch import Tensor
from typing_extensions import override

from recbole_siurec.kernels.functional import AutogradContext


def compose(operator: str, x: Tensor, z: Tensor) -> Tensor:
    """Return the composition of each entity with its relation, shaped (..., width).

    Args:
        operator: One of sub, add, mult and ccorr, which is the circular correlation.
        x: The entities' vectors, shaped (..., width).
        z: The relations' vectors, which broadcast against `x`.
    """
    if operator == "sub":
        return x - z
    if operator == "add":
        return x + z
    if operator == "mult":
        return x * z
    width = x.shape[-1]
    return torch.fft.irfft(torch.fft.rfft(x) * torch.fft.rfft(z).conj(), n=width) / width**0.5


def fold_relation(operator: str, z: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """Return the matrix M and the offset b with `compose(x, z) @ weight == x @ M + b`.

    Args:
        operator: The composition, as for `compose`.
        z: One relation's vector, shaped (1, width).
        weight: The matrix that follows the composition, shaped (width, width).
    """
    identity = torch.eye(len(weight), dtype=z.dtype, device=z.device)
    offset = compose(operator, torch.zeros_like(z), z)
    return (compose(operator, identity, z) - offset) @ weight, offset @ weight


class Spectrum(torch.autograd.Function):
    """Each row's real Fourier transform. Torch's backward pass pads it to a full complex one."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor) -> Tensor:
        ctx.width = x.shape[1]
        return torch.fft.rfft(x)

    @staticmethod
    @override
    def backward(ctx: AutogradContext, grad: Tensor) -> Tensor:
        # The inverse transform counts twice every frequency that has a mirror image.
        frequencies = torch.arange(grad.shape[1], device=grad.device)
        is_mirrored = 2 * frequencies % ctx.width != 0
        factors = (1 - is_mirrored[:, None] / 2).expand(-1, 2).contiguous()
        halved = torch.view_as_real(grad.resolve_conj()) * factors
        return torch.fft.irfft(torch.view_as_complex(halved), n=ctx.width, norm="forward")


def fold_inverse_transform(weight: Tensor) -> Tensor:
    """Return the matrix that takes a spectrum back to a vector, and then applies `weight`.

    It has a row for the real part and a row for the imaginary part of each frequency, in turn.
    """
    width = len(weight)
    n_frequencies = width // 2 + 1
    basis = torch.eye(2 * n_frequencies, dtype=weight.dtype, device=weight.device)
    inverse = torch.fft.irfft(torch.view_as_complex(basis.unflatten(1, (-1, 2))), n=width)
    return inverse @ weight / width**0.5
