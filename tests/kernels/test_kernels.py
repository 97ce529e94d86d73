"""The reference against dense formulas, and the fast backends against the reference."""

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.profiler import ProfilerActivity, profile

from recbole_siurec.kernels import choose, portable
from recbole_siurec.kernels.buffers import BufferPool
from recbole_siurec.kernels.csr import Csr
from recbole_siurec.kernels.graph import Graph, Rows
from tests.kernels.parity import (
    CPU,
    FAST_BACKENDS,
    N_NODES,
    NUMBA,
    REFERENCE,
    SOME_ROWS,
    WIDTHS,
    assert_matches_reference,
    assert_same,
    normal,
    random_pairs,
    values_and_gradient,
)

GRAPH = Graph(random_pairs())


def whole_layer(kernels, x, graph=GRAPH):
    return kernels.sub_interest_layer(graph, x, Rows.everything(x), last=False)


def test_the_reference_layer_is_the_dense_formula():
    pairs = torch.tensor(random_pairs().toarray()).double()
    n_users = len(pairs)
    adjacency = torch.zeros(N_NODES, N_NODES).double()
    adjacency[:n_users, n_users:] = pairs
    adjacency[n_users:, :n_users] = pairs.T
    degree = adjacency.sum(1).clamp_min(1)

    def dense(x):
        coarse = adjacency / (degree[:, None] * degree).sqrt() @ x
        weights = adjacency * (1 + torch.cosine_similarity(coarse[:, None], coarse, dim=2)) / 2
        fine = weights @ x / weights.sum(1, keepdim=True).clamp_min(1e-30)
        return coarse + fine, x, fine

    assert_same(lambda x: whole_layer(REFERENCE, x), dense, normal(N_NODES, 5))


@pytest.mark.parametrize("backend", FAST_BACKENDS)
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("layer", ["linear_layer", "sub_interest_layer"])
def test_layers_match_the_reference(backend, width, last, layer):
    def operation(kernels, x):
        return getattr(kernels, layer)(GRAPH, x, SOME_ROWS, last)

    assert_matches_reference(operation, choose(backend, CPU), normal(N_NODES, width))


@pytest.mark.parametrize("backend", FAST_BACKENDS)
def test_a_zero_table_gives_finite_gradients(backend):
    assert_matches_reference(whole_layer, choose(backend, CPU), torch.zeros(N_NODES, 16))


@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("n_rows", [2, 24, 131])
@pytest.mark.parametrize("width", WIDTHS)
def test_uniformity_is_the_pairwise_formula(backend, n_rows, width):
    def pairwise(x):
        return torch.pdist(x / x.norm(dim=1, keepdim=True)).square().mul(-2).exp().mean().log()

    assert_same(choose(backend, CPU).uniformity, pairwise, normal(n_rows, width))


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
    triples = torch.randint(N_NODES, (3, 200), generator=torch.Generator().manual_seed(0))

    def losses(kernels, x):
        return (
            kernels.bpr(3 * x, *triples),
            kernels.row_square_sum(x, triples.flatten()),
            *kernels.with_square_sum(x),
            *kernels.mean_bpr([x, x.flip(0), x.sin()], *triples),
        )

    assert_matches_reference(losses, NUMBA, normal(N_NODES, width))


@pytest.mark.parametrize("backend", ["reference", "numba"])
@pytest.mark.parametrize("k", [1, 7, 29])
def test_top_items_are_the_best_unseen(backend, k):
    seen = random_pairs(n_users=53)
    users = normal(53, 37)
    items = normal(30, 37, seed=1)
    scores = (users @ items.T).numpy()
    best_scores, best_items = choose(backend, CPU).top_items(users, items, seen, k)
    for user, is_seen in enumerate(seen.toarray()):
        ranked = [item for item in np.argsort(-scores[user]) if item and not is_seen[item]][:k]
        assert best_items[user].tolist() == ranked + [0] * (k - len(ranked))
        np.testing.assert_allclose(
            best_scores[user, : len(ranked)], scores[user, ranked], atol=1e-5
        )


@pytest.mark.parametrize("skip_diagonal", [False, True])
def test_the_log_partition_matches_the_reference_across_blocks(skip_diagonal, monkeypatch):
    monkeypatch.setattr(portable, "_LOGITS_PER_BLOCK", 1)

    def operation(kernels, x):
        return kernels.log_partition(*x.split(150), skip_diagonal)

    assert_matches_reference(operation, choose("torch", CPU), 3 * normal(300, 5))


def test_the_weighted_product_matches_the_reference():
    sizes = [3 * N_NODES, len(GRAPH.indices)]

    def operation(kernels, flat):
        table, values = flat.split(sizes)
        return kernels.weighted_product(GRAPH, values, table.view(N_NODES, 3))

    assert_matches_reference(operation, choose("torch", CPU), normal(sum(sizes)))


@pytest.mark.parametrize(("backend", "holds"), [("reference", True), ("torch", False)])
def test_only_the_reference_holds_edges_by_width(backend, holds):
    graph = Graph(random_pairs(200, 200, 20_000))
    x = normal(400, 64)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profiler:
        values_and_gradient(lambda x: whole_layer(choose(backend, CPU), x, graph), x)
    largest = max(event.self_cpu_memory_usage for event in profiler.events())
    assert (largest >= len(graph.indices) * x[0].nbytes) == holds


def test_a_buffer_is_reused_only_after_its_last_view_is_gone():
    pool = BufferPool()
    view = pool.empty(8, 4)[2:]
    address = view.untyped_storage().data_ptr()
    other = pool.empty(8, 4)
    assert other.data_ptr() != address
    del view
    assert pool.empty(8, 4).data_ptr() == address


@pytest.mark.parametrize("backend", FAST_BACKENDS)
@pytest.mark.parametrize("width", WIDTHS)
def test_conjugate_gradients_match_the_reference(backend, width):
    pairs = Csr(random_pairs())
    fixed = normal(30, width) / 3
    weights = normal(width, seed=1).abs()

    def refined(kernels):
        start = normal(40, width, seed=2)
        penalties = 0.1 + normal(40, seed=3).abs()
        return kernels.refine_least_squares(pairs, fixed, start, weights, weights / 9, penalties, 3)

    actual = refined(choose(backend, CPU))
    torch.testing.assert_close(actual, refined(REFERENCE), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("backend", ["reference", "numba"])
def test_the_hardest_negative_is_the_best_candidate_that_the_user_lacks(backend, monkeypatch):
    monkeypatch.setattr("recbole_siurec.kernels.reference._SCORES_PER_BLOCK", 2 * 32 * 5)
    taken = random_pairs().toarray()
    rows = Rows.from_nodes(torch.arange(5, N_NODES), N_NODES)
    x = normal(len(rows.nodes), 16)
    generator = torch.Generator().manual_seed(0)
    users = torch.randint(35, (70,), generator=generator)
    negatives = torch.full((70,), 64)  # Nobody has the last item.
    candidates = torch.randint(35, 65, (3, 5), generator=generator)
    expected = []
    for pair, user in enumerate(users.tolist()):
        free = [row for row in candidates[pair // 32].tolist() if not taken[user + 5, row - 35]]
        expected.append(max([64, *free], key=lambda row, user=user: x[user] @ x[row]))
    kernels = choose(backend, CPU)
    hardest = kernels.hardest_negatives(GRAPH, x, rows, users, negatives, candidates)
    assert hardest.tolist() == expected


def test_a_graph_without_some_pairs_is_the_graph_of_the_others():
    pairs = random_pairs().toarray()
    users = torch.arange(40).repeat(3)  # Some of these pairs repeat, and most are no edges.
    items = torch.randint(30, (120,), generator=torch.Generator().manual_seed(0))
    actual = GRAPH.without(users, items + 40)
    pairs[users, items] = False
    expected = Graph(sp.csr_array(pairs))
    assert len(expected.indices) < len(GRAPH.indices)
    for name in ("indptr", "indices", "weights", "reverse"):
        torch.testing.assert_close(getattr(actual, name), getattr(expected, name))
