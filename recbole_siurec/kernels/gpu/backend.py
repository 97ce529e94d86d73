"""The Triton kernels behind the common interface."""

from contextlib import nullcontext
from weakref import WeakKeyDictionary

import torch
import triton
from torch import Tensor
from torch.autograd.function import once_differentiable
from typing_extensions import override

from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.functional import AutogradContext, reciprocal_above, unit_rows
from recbole_siurec.kernels.gpu import sparse, tiles
from recbole_siurec.kernels.gpu.segments import Segments
from recbole_siurec.kernels.graph import Graph
from recbole_siurec.kernels.portable import TorchKernels
from recbole_siurec.kernels.reference import MIN_SIMILARITY_SUM, UNIFORMITY_SCALE

INTERPRETED = not isinstance(sparse.product, triton.JITFunction)
MAX_WIDTH = 256  # A wider tile would not fit a GPU's registers and shared memory.

_MIN_LANES = 16
_FLOATS_PER_TILE = 1024
_STRIDE = 4
_SOFTMAX_BLOCK = 32
_MAX_LANES_FOR_FULL_SOFTMAX_BLOCK = 128
# The interpreter pays for each operation, whatever its size, so it gets large tiles.
_INTERPRETED_BLOCK = 256
_INTERPRETED_STRIDE = 16
_ALIGNMENT_BYTES = 16

_segments_by_matrix: WeakKeyDictionary[Graph | Csr, Segments] = WeakKeyDictionary()


def _tile_shape(kernel: triton.JITFunction, width: int) -> dict[str, int]:
    """Return the kernel's compile-time arguments for tables of this width."""
    lanes = max(_MIN_LANES, triton.next_power_of_2(width))
    if kernel in (tiles.sum_over_keys, tiles.sum_over_queries):
        return {"block": _softmax_block(lanes), "lanes": lanes}
    rows = max(_STRIDE, _FLOATS_PER_TILE // lanes)
    if kernel is sparse.add_spare_rows:
        return {"block": rows, "lanes": lanes}
    if INTERPRETED:
        return {"block": _INTERPRETED_BLOCK, "stride": _INTERPRETED_STRIDE, "lanes": lanes}
    return {"block": rows // _STRIDE, "stride": _STRIDE, "lanes": lanes}


def _softmax_block(lanes: int) -> int:
    if INTERPRETED:
        return _INTERPRETED_BLOCK
    if lanes <= _MAX_LANES_FOR_FULL_SOFTMAX_BLOCK:
        return _SOFTMAX_BLOCK
    return _SOFTMAX_BLOCK // 2


def _align(argument: Tensor | int) -> Tensor | int:
    """Copy a slice that starts off a 16-byte boundary, for which Triton would compile other code.

    Outputs are fresh tensors, so only an input is ever copied.
    """
    if isinstance(argument, Tensor) and argument.data_ptr() % _ALIGNMENT_BYTES:
        return argument.clone()
    return argument


def _launch(
    kernel: triton.JITFunction, n_rows: int, first: Tensor, *rest: Tensor | int, width: int
) -> None:
    """Run enough programs to cover `n_rows`, on the device of the kernel's first argument."""
    shape = _tile_shape(kernel, width)
    rows_per_program = 1 if kernel is sparse.add_spare_rows else shape["block"]
    grid = (triton.cdiv(n_rows, rows_per_program),)
    arguments = [_align(argument) for argument in (first, *rest)]
    with torch.cuda.device(first.device) if first.is_cuda else nullcontext():
        kernel[grid](*arguments, width, **shape)


def _segments_of(matrix: Graph | Csr) -> Segments:
    segments = _segments_by_matrix.get(matrix)
    if segments is None or segments.table.device != matrix.indptr.device:
        segments = Segments.from_indptr(matrix.indptr)
        _segments_by_matrix[matrix] = segments
    return segments


def _run_pass(
    kernel: triton.JITFunction, matrix: Graph | Csr, inputs: list[Tensor], output_widths: list[int]
) -> list[Tensor]:
    """Run a kernel of `sparse` over the matrix, and return a table of each output width."""
    segments = _segments_of(matrix)
    n_segments = len(segments.table)
    n_output_rows = segments.n_rows + segments.n_spare
    inputs = [tensor.detach().contiguous() for tensor in inputs]
    outputs = [inputs[0].new_empty(n_output_rows, width) for width in output_widths]
    tensors = [matrix.indices, *inputs, *outputs]
    _launch(kernel, n_segments, segments.table, n_segments, *tensors, width=output_widths[0])
    if segments.n_spare:
        long_rows = segments.long_rows
        for out in outputs:
            _launch(sparse.add_spare_rows, len(long_rows), long_rows, out, width=out.shape[1])
    return [out[: segments.n_rows].detach() for out in outputs]


class _SimilarityMean(torch.autograd.Function):
    """`Kernels.similarity_mean` for a guide of unit rows."""

    @staticmethod
    @override
    def forward(ctx: AutogradContext, graph: Graph, unit: Tensor, x: Tensor) -> Tensor:
        sums, totals = _run_pass(sparse.fine_forward, graph, [unit, x], [x.shape[1], 1])
        scale = reciprocal_above(totals, MIN_SIMILARITY_SUM)
        mean = sums.mul_(scale)
        ctx.graph = graph
        ctx.save_for_backward(unit, x, scale, mean)
        return mean

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[None, Tensor, Tensor]:
        unit, x, scale, mean = ctx.saved_tensors
        width = x.shape[1]
        scaled = grad * scale
        shift = torch.linalg.vecdot(scaled, mean)
        grad_unit, grad_x = _run_pass(
            sparse.fine_backward, ctx.graph, [unit, x, scaled, shift], [width, width]
        )
        return None, grad_unit, grad_x


def _float_mask(x: Tensor, keep: Tensor | None) -> Tensor:
    """Return 1 for each row of `x` that counts, and 0 for the others."""
    return x.new_ones(len(x)) if keep is None else keep.to(x.dtype)


def _softmax(
    queries: Tensor, keys: Tensor, key_mask: Tensor, skip_diagonal: bool
) -> tuple[Tensor, Tensor]:
    """Return each query's log Σ exp(query · key), and its mean of the keys under that softmax."""
    log_sums = queries.new_empty(len(queries))
    mean_keys = torch.empty_like(queries)
    tensors = (queries, keys, key_mask, log_sums, mean_keys)
    numbers = (len(queries), len(keys), int(skip_diagonal))
    _launch(tiles.sum_over_keys, len(queries), *tensors, *numbers, width=keys.shape[1])
    return log_sums, mean_keys


class _LogPartition(torch.autograd.Function):
    """`Kernels.log_partition`. Only the keys' gradient needs a second pass."""

    @staticmethod
    @override
    def forward(
        ctx: AutogradContext,
        queries: Tensor,
        keys: Tensor,
        skip_diagonal: bool,
        keep: Tensor | None,
    ) -> Tensor:
        queries = queries.contiguous()
        keys = keys.contiguous()
        query_mask = _float_mask(queries, keep)
        key_mask = _float_mask(keys, keep)
        log_sums, mean_keys = _softmax(queries, keys, key_mask, skip_diagonal)
        ctx.skip_diagonal = skip_diagonal
        ctx.save_for_backward(queries, keys, query_mask, key_mask, log_sums, mean_keys)
        return (log_sums * query_mask).sum() / query_mask.sum()

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor | None, ...]:
        queries, keys, query_mask, key_mask, log_sums, mean_keys = ctx.saved_tensors
        share = grad / query_mask.sum()
        grad_keys = None
        if ctx.needs_input_grad[1]:
            query_sums = torch.empty_like(keys)
            tensors = (queries, keys, query_mask, log_sums, query_sums)
            numbers = (len(queries), len(keys), int(ctx.skip_diagonal))
            _launch(tiles.sum_over_queries, len(keys), *tensors, *numbers, width=keys.shape[1])
            grad_keys = query_sums * (share * key_mask)[:, None]
        grad_queries = mean_keys * (share * query_mask)[:, None]
        return grad_queries, grad_keys, None, None


class _Uniformity(torch.autograd.Function):
    """`Kernels.uniformity` of unit rows.

    The potentials are symmetric, so the pass for the value also gives the gradient.
    """

    @staticmethod
    @override
    def forward(ctx: AutogradContext, unit: Tensor, mask: Tensor) -> Tensor:
        log_sums, mean_keys = _softmax(UNIFORMITY_SCALE * unit, unit, mask, skip_diagonal=True)
        log_sums.masked_fill_(mask == 0, -torch.inf)
        # Each row acts both as a query and as a key, which doubles its gradient.
        ctx.save_for_backward(2 * UNIFORMITY_SCALE * log_sums.softmax(0)[:, None] * mean_keys)
        n_rows = mask.sum()
        n_pairs = n_rows * (n_rows - 1)
        value = log_sums.logsumexp(0) - n_pairs.log() - UNIFORMITY_SCALE
        return torch.where(n_rows > 1, value, 0)

    @staticmethod
    @override
    @once_differentiable
    def backward(ctx: AutogradContext, grad: Tensor) -> tuple[Tensor, None]:
        (gradient,) = ctx.saved_tensors
        return gradient * grad, None


class TritonKernels(TorchKernels):
    """The backend for GPUs. What it has no kernel for takes the portable path."""

    name = "triton"

    def handles(self, x: Tensor) -> bool:
        """Return whether the Triton kernels take the table `x`."""
        return x.shape[1] <= MAX_WIDTH and len(x) > 0

    @override
    def keeps_shapes(self, x: Tensor) -> bool:
        return True  # Also in the interpreter, so that it takes the same path as a GPU.

    @override
    def neighbour_sums(self, matrix: Graph | Csr, weights: Tensor, x: Tensor) -> Tensor:
        if not (len(matrix.indices) and self.handles(x)):
            return super().neighbour_sums(matrix, weights, x)
        (product,) = _run_pass(sparse.product, matrix, [weights, x], [x.shape[1]])
        return product

    @override
    def similarity_mean(self, graph: Graph, guide: Tensor, x: Tensor) -> Tensor:
        if not (len(graph.indices) and guide.shape == x.shape and self.handles(x)):
            return super().similarity_mean(graph, guide, x)
        return _SimilarityMean.apply(graph, unit_rows(guide), x)

    @override
    def uniformity(self, x: Tensor, keep: Tensor | None = None) -> Tensor:
        if not self.handles(x):
            return super().uniformity(x, keep)
        return _Uniformity.apply(unit_rows(x).contiguous(), _float_mask(x, keep))

    @override
    def log_partition(
        self, queries: Tensor, keys: Tensor, skip_diagonal: bool = False, keep: Tensor | None = None
    ) -> Tensor:
        if not self.handles(keys):
            return super().log_partition(queries, keys, skip_diagonal, keep)
        return _LogPartition.apply(queries, keys, skip_diagonal, keep)
