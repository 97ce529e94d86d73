"""The Triton kernels behind the common interface."""

from contextlib import nullcontext
from typing import Any
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor
from torch.autograd.function import once_differentiable

from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.functional import reciprocal_above, unit_rows
from recbole_siurec.kernels.gpu import sparse, tiles
from recbole_siurec.kernels.gpu.segments import Segments
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM

INTERPRETED = not isinstance(sparse.product, triton.JITFunction)
WIDEST = 256  # a wider tile would not fit a GPU's registers and shared memory
_FLOATS_PER_TILE = 1024
_STRIDE = 4
_segments: WeakKeyDictionary[Graph | Csr, Segments] = WeakKeyDictionary()


def tile_shape(kernel: Any, width: int) -> dict[str, int]:
    lanes = max(16, triton.next_power_of_2(width))
    if kernel in (tiles.over_keys, tiles.over_queries):
        return {"block": 256 if INTERPRETED else 32 if lanes <= 128 else 16, "lanes": lanes}
    rows = max(_STRIDE, _FLOATS_PER_TILE // lanes)
    if kernel is sparse.add_spare_rows:
        return {"block": rows, "lanes": lanes}
    if INTERPRETED:  # the interpreter pays for each operation, whatever its size
        return {"block": 256, "stride": 16, "lanes": lanes}
    return {"block": rows // _STRIDE, "stride": _STRIDE, "lanes": lanes}


def _aligned(argument: Any) -> Any:
    """Triton compiles other code for a slice that starts off a 16-byte boundary."""
    is_off = isinstance(argument, Tensor) and argument.data_ptr() % 16
    return argument.clone() if is_off else argument  # only an input can be


def _launch(kernel: Any, rows: int, *arguments: Any, width: int, singly: bool = False) -> None:
    shape, device = tile_shape(kernel, width), arguments[0].device
    arguments = tuple(map(_aligned, arguments))
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        kernel[rows if singly else triton.cdiv(rows, shape["block"]),](*arguments, width, **shape)


def _walk(
    kernel: Any, matrix: Graph | Csr, inputs: list[Tensor], widths: list[int]
) -> list[Tensor]:
    """A pass over the matrix, with an output table of each of these widths."""
    plan = _segments.get(matrix)
    if plan is None or plan.table.device != matrix.indptr.device:
        plan = _segments[matrix] = Segments.of(matrix.indptr)
    inputs = [each.detach().contiguous() for each in inputs]
    outputs = [inputs[0].new_empty(plan.n_rows + plan.n_spare, width) for width in widths]
    count = len(plan.table)
    _launch(kernel, count, plan.table, count, matrix.indices, *inputs, *outputs, width=widths[0])
    for out in outputs if plan.n_spare else ():
        rows = plan.long_rows
        _launch(sparse.add_spare_rows, len(rows), rows, out, width=out.shape[1], singly=True)
    return [out[: plan.n_rows].detach() for out in outputs]


class _SimilarityMean(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, graph: Graph, unit: Tensor, x: Tensor) -> Tensor:
        sums, totals = _walk(sparse.fine_forward, graph, [unit, x], [x.shape[1], 1])
        scale, ctx.graph = reciprocal_above(totals, MIN_SIMILARITY_SUM), graph
        ctx.save_for_backward(unit, x, scale, sums.mul_(scale))
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        unit, x, scale, mean = ctx.saved_tensors
        scaled = grad * scale
        inputs = [unit, x, scaled, torch.linalg.vecdot(scaled, mean)]
        return None, *_walk(sparse.fine_backward, ctx.graph, inputs, [x.shape[1]] * 2)


def _flags(x: Tensor, keep: Tensor | None) -> Tensor:
    return x.new_ones(len(x)) if keep is None else keep.to(x.dtype)


def _softmax(queries: Tensor, keys: Tensor, kept: Tensor, skip_own: bool) -> tuple[Tensor, Tensor]:
    logs, means = queries.new_empty(len(queries)), torch.empty_like(queries)
    arguments = queries, keys, kept, logs, means, len(queries), len(keys), int(skip_own)
    _launch(tiles.over_keys, len(queries), *arguments, width=keys.shape[1])
    return logs, means


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, keys: Tensor, skip_own: bool, keep: Tensor | None
    ) -> Tensor:
        queries, keys = queries.contiguous(), keys.contiguous()
        asking, offered, ctx.skip_own = _flags(queries, keep), _flags(keys, keep), skip_own
        logs, means = _softmax(queries, keys, offered, skip_own)
        ctx.save_for_backward(queries, keys, asking, offered, logs, means)
        return (logs * asking).sum() / asking.sum()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, asking, offered, logs, means = ctx.saved_tensors
        share, grad_keys = grad / asking.sum(), None
        if ctx.needs_input_grad[1]:
            pulls, sizes = torch.empty_like(keys), (len(queries), len(keys), int(ctx.skip_own))
            arguments = queries, keys, asking, logs, pulls, *sizes
            _launch(tiles.over_queries, len(keys), *arguments, width=keys.shape[1])
            grad_keys = pulls * (share * offered)[:, None]
        return means * (share * asking)[:, None], grad_keys, None, None


class _Uniformity(torch.autograd.Function):
    """The potentials are symmetric, so the pass for the value also gives the gradient."""

    @staticmethod
    def forward(ctx: Any, unit: Tensor, kept: Tensor) -> Tensor:
        logs, means = _softmax(4 * unit, unit, kept, skip_own=True)
        logs, n = logs.masked_fill_(kept == 0, -torch.inf), kept.sum()
        ctx.save_for_backward(8 * logs.softmax(0)[:, None] * means)
        return torch.where(n > 1, logs.logsumexp(0) - (n * (n - 1)).log() - 4, 0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.saved_tensors[0] * grad, None


class TritonKernels(TorchKernels):
    name = "triton"

    def handles(self, x: Tensor) -> bool:
        """Otherwise the portable operation runs."""
        return x.shape[1] <= WIDEST and len(x) > 0

    def keeps_shapes(self, x: Tensor) -> bool:
        return True  # in the interpreter too, so that it takes the GPU's path

    def neighbour_sums(self, matrix: Graph | Csr, weights: Tensor, x: Tensor) -> Tensor:
        if not (len(matrix.indices) and self.handles(x)):
            return super().neighbour_sums(matrix, weights, x)
        return _walk(sparse.product, matrix, [weights, x], [x.shape[1]])[0]

    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        if not (len(graph.indices) and guide.shape == x.shape and self.handles(x)):
            return super().similarity_mean(graph, guide, x)
        return _SimilarityMean.apply(graph, unit_rows(guide), x)

    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        if not self.handles(x):
            return super().uniformity(x, keep)
        return _Uniformity.apply(unit_rows(x).contiguous(), _flags(x, keep))

    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_own: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        if not self.handles(keys):
            return super().log_partition(queries, keys, skip_own, keep)
        return _LogPartition.apply(queries, keys, skip_own, keep)
