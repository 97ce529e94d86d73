"""The reference against dense formulas, and the fast backends against the reference."""

import numpy as np
import pytest
import torch
from torch.profiler import ProfilerActivity, profile

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.kernels import choose, portable
from recbole_siurec.kernels.graph import Graph, Rows

CPU = torch.device("cpu")
REFERENCE = choose("reference", CPU)
FAST = ["torch", "numba"]
WIDTHS = [16, 37]


def random_pairs(users=40, items=30, pairs=300, seed=0):
    """Ids 0 and the last of each side are isolated."""
    rng = np.random.default_rng(seed)
    return pair_matrix(
        rng.integers(1, users - 1, pairs), rng.integers(1, items - 1, pairs), (users, items)
    )


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def values_and_gradient(function, x):
    x = x.clone().requires_grad_()
    outputs = function(x)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    loss = sum((out * normal(out.shape, seed=at + 1)).sum() for at, out in enumerate(outputs))
    return [*(out.detach() for out in outputs), torch.autograd.grad(loss, x)[0]]


def assert_same(fast, plain, x):
    """`fast` in float32 gives the values and gradient of `plain` in float64."""
    expected = values_and_gradient(plain, x.double())
    for got, wanted in zip(values_and_gradient(fast, x), expected, strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=1e-4, atol=2e-5)


def test_reference_layer_is_the_dense_formula():
    pairs = random_pairs()
    graph = Graph(pairs)
    block = torch.tensor(pairs.toarray()).double()
    adjacency = torch.zeros(70, 70).double()
    adjacency[:40, 40:], adjacency[40:, :40] = block, block.T
    degree = adjacency.sum(1).clamp_min(1)

    def dense(x):
        coarse = adjacency / (degree[:, None] * degree).sqrt() @ x
        weights = adjacency * (1 + torch.cosine_similarity(coarse[:, None], coarse, dim=2)) / 2
        fine = weights @ x / weights.sum(1, keepdim=True).clamp_min(1e-30)
        return coarse + fine, x, fine

    rows = Rows.of(torch.arange(70), 70)
    assert_same(lambda x: REFERENCE.sub_interest_layer(graph, x, rows, False), dense, normal(70, 5))


@pytest.mark.parametrize("backend", FAST)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("layer", ["linear_layer", "sub_interest_layer"])
def test_layers_match_the_reference(backend, width, last, layer):
    graph = Graph(random_pairs())
    rows = Rows.of(torch.tensor([0, 3, 3, 8, 21, 39, 41, 50, 55, 69]), 70)
    assert_same(
        lambda x: getattr(choose(backend, CPU), layer)(graph, x, rows, last),
        lambda x: getattr(REFERENCE, layer)(graph, x, rows, last),
        normal(70, width),
    )


@pytest.mark.parametrize("backend", FAST)
def test_a_zero_table_gives_finite_gradients(backend):
    graph, rows = Graph(random_pairs()), Rows.of(torch.arange(70), 70)
    assert_same(
        lambda x: choose(backend, CPU).sub_interest_layer(graph, x, rows, False),
        lambda x: REFERENCE.sub_interest_layer(graph, x, rows, False),
        torch.zeros(70, 16),
    )


@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("n", [2, 24, 131])
@pytest.mark.parametrize("width", WIDTHS)
def test_uniformity_is_the_pairwise_formula(backend, n, width):
    def pairwise(x):
        return torch.pdist(x / x.norm(dim=1, keepdim=True)).square().mul(-2).exp().mean().log()

    assert_same(choose(backend, CPU).uniformity, pairwise, normal(n, width))


@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_uniformity_at_its_bounds(backend):
    uniformity = choose(backend, CPU).uniformity
    row = normal(1, 16)
    assert uniformity(row.repeat(5, 1)).item() == pytest.approx(0, abs=1e-5)
    assert uniformity(torch.cat([row, -row])).item() == pytest.approx(-8, abs=1e-5)
    assert uniformity(row).item() == 0
    with_zero_and_repeat = torch.cat([row, row, 0 * row, normal(3, 16, seed=1)])
    assert_same(uniformity, REFERENCE.uniformity, with_zero_and_repeat)


@pytest.mark.parametrize("width", WIDTHS)
def test_batch_losses_match_the_reference(width):
    triples = torch.randint(70, (3, 200), generator=torch.Generator().manual_seed(0))

    def losses(kernels):
        return lambda x: (
            kernels.bpr(3 * x, *triples),
            kernels.row_square_sum(x, triples.flatten()),
            *kernels.with_square_sum(x),
            *kernels.mean_bpr([x, x.flip(0), x.sin()], *triples),
        )

    assert_same(losses(choose("numba", CPU)), losses(REFERENCE), normal(70, width))


@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("k", [1, 7, 29])
def test_top_items_are_the_best_unseen(backend, k):
    seen = random_pairs(users=53)
    users, items = normal(53, 37), normal(30, 37, seed=1)
    scores = (users @ items.T).numpy()
    best, chosen = choose(backend, CPU).top_items(users, items, seen, k)
    for user, known in enumerate(seen.toarray()):
        ranked = [item for item in np.argsort(-scores[user]) if item and not known[item]][:k]
        assert chosen[user].tolist() == ranked + [0] * (k - len(ranked))
        np.testing.assert_allclose(best[user, : len(ranked)], scores[user, ranked], atol=1e-5)


@pytest.mark.parametrize("skip_own", [False, True])
def test_the_log_partition_matches_the_reference_across_blocks(skip_own, monkeypatch):
    monkeypatch.setattr(portable, "_LOGITS_PER_BLOCK", 1)
    assert_same(
        lambda x: choose("torch", CPU).log_partition(*x.split(150), skip_own),
        lambda x: REFERENCE.log_partition(*x.split(150), skip_own),
        3 * normal(300, 5),
    )


def test_the_weighted_product_matches_the_reference():
    graph = Graph(random_pairs())

    def product(kernels):
        return lambda flat: kernels.weighted_product(graph, flat[210:], flat[:210].view(70, 3))

    assert_same(product(choose("torch", CPU)), product(REFERENCE), normal(210 + len(graph.indices)))


def test_the_thread_count_changes_nothing():
    graph, rows = Graph(random_pairs()), Rows.of(torch.arange(0, 70, 2), 70)
    kernels, before, results = choose("numba", CPU), torch.get_num_threads(), []

    def step(x):
        fine = kernels.sub_interest_layer(graph, x, rows, False)[0]
        return fine, kernels.uniformity(fine)

    for count in (1, 2):
        torch.set_num_threads(count)
        results.append(values_and_gradient(step, normal(70, 16)))
    torch.set_num_threads(before)
    assert all(torch.equal(one, two) for one, two in zip(*results, strict=True))


@pytest.mark.parametrize(("backend", "holds"), [("reference", True), ("torch", False)])
def test_only_the_reference_holds_edges_by_width(backend, holds):
    graph = Graph(random_pairs(200, 200, 20_000))
    rows = Rows.of(torch.arange(400), 400)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        values_and_gradient(
            lambda x: choose(backend, CPU).sub_interest_layer(graph, x, rows, False),
            normal(400, 64),
        )
    largest = max(event.self_cpu_memory_usage for event in profiler.events())
    assert (largest >= len(graph.indices) * 64 * 4) == holds


def test_a_buffer_is_reused_only_after_its_last_view_is_gone():
    pool = Graph(random_pairs()).pool
    kept = pool.empty(8, 4)[2:]
    address = kept.untyped_storage().data_ptr()
    other = pool.empty(8, 4)
    assert other.data_ptr() != address
    del kept
    assert pool.empty(8, 4).data_ptr() == address
