"""CompGCN's product of entities with their relations, for real or complex rows."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.cpu.jit import Indices, as_array
from recbole_siurec.kernels.cpu.thread_pool import even_share, parallel, round_robin
from recbole_siurec.kernels.functional import AutogradContext

Numbers = NDArray[np.float32 | np.complex64]


@parallel
def _times_relation(thread: int, x: Numbers, z: Numbers, relations: Indices, out: Numbers) -> None:
    for row in even_share(thread, len(x)):
        entity = x[row]
        factor = z[relations[row]]
        result = out[row]
        for column in range(len(entity)):
            result[column] = entity[column] * np.conj(factor[column])


@parallel
def _times_relation_backward(
    thread: int,
    x: Numbers,
    z: Numbers,
    starts: Indices,
    grad: Numbers,
    grad_x: Numbers,
    grad_z: Numbers,
) -> None:
    """Compute both gradients. A relation's rows begin at `starts`, and one thread takes them."""
    for relation in round_robin(thread, len(z)):
        factor = z[relation]
        grad_factor = grad_z[relation]
        for row in range(starts[relation], starts[relation + 1]):
            entity = x[row]
            incoming = grad[row]
            grad_entity = grad_x[row]
            for column in range(len(entity)):
                grad_entity[column] = incoming[column] * factor[column]
            for column in range(len(entity)):
                grad_factor[column] += entity[column] * np.conj(incoming[column])


class TimesRelation(torch.autograd.Function):
    """`TorchKernels.times_relation`."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, x: Tensor, z: Tensor, relations: Tensor) -> Tensor:
        ctx.save_for_backward(x, z, relations)
        out = x.new_empty(x.shape)
        _times_relation(as_array(x), as_array(z), relations.numpy(), out.numpy())
        return out

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, z, relations = ctx.saved_tensors
        grad_x = x.new_empty(x.shape)
        grad_z = z.new_zeros(z.shape)
        starts = torch.searchsorted(relations, torch.arange(len(z) + 1))
        _times_relation_backward(
            *map(as_array, (x, z, starts, grad)), grad_x.numpy(), grad_z.numpy()
        )
        return grad_x, grad_z, None
