"""NCL's loss against its equation, and its k-means."""

import pytest
import torch

from recbole_siurec.models.fastncl.kmeans import kmeans, nearest_centres
from tests.helpers import SMALL, assemble
from tests.models.dense import Case, mean, nce, powers, sq


@pytest.mark.parametrize(("variant", "depth"), [("authors", 1), ("authors", 3), ("selfrec", 3)])
def test_ncl(planted, variant, depth):
    weights = {
        "structure_weight": 0.01,
        "item_weight": 1.5,
        "prototype_weight": 0.02,
        "reg_weight": 3,
    }
    case = Case("FastNCL", planted, variant=variant, n_layers=depth, n_prototypes=5, **weights)
    assert case.model.loss_terms(case.batch)["prototypes"] == 0
    case.model.find_centres()
    layers = powers(case.graph, case.table, 3)
    size = len(case.u)
    z = mean(layers[: depth + 1])
    structure = []
    clusters = 0
    sides = zip(
        (case.u, case.i),
        (case.table[1 : case.n_users], case.table[case.n_users + 1 :]),
        case.model.centres,
        strict=True,
    )
    for ids, pool, centres in sides:
        structure.append(size * nce(layers[2][ids], case.table[ids], 0.1, pool))
        nearest = centres[torch.cdist(case.table[ids], centres).argmin(1)]
        clusters += size * nce(
            case.table[ids], nearest, 0.1, centres if variant == "authors" else None
        )
    table, divisor = (case.table, size) if variant == "authors" else (z, size**2)
    penalty = 3 * sum(table[ids].norm() for ids in (case.u, case.i, case.j)) / divisor
    case.assert_loss(
        case.bpr(z) + 0.01 * (structure[0] + 1.5 * structure[1]) + 0.02 * clusters + penalty
    )


def test_a_large_batch_pulls_all_its_positives_but_pushes_from_its_first_rows(planted):
    weights = {"structure_weight": 0.01, "item_weight": 1, "contrast_rows": 5}
    case = Case("FastNCL", planted, **weights)
    table = torch.nn.functional.normalize(case.table)
    queries = torch.nn.functional.normalize(powers(case.graph, case.table, 2)[2]) / 0.1
    pools = table[1 : case.n_users], table[case.n_users + 1 :]
    structure = sum(
        (queries[ids[:5]] @ pool.T).logsumexp(1).mean() - (queries * table)[ids].sum(1).mean()
        for ids, pool in zip((case.u, case.i), pools, strict=True)
    )
    assert len(case.u) > 5
    contrast = case.model.loss_terms(case.batch)["contrast"]
    assert contrast.item() == pytest.approx(0.01 * 5 * structure.item(), rel=1e-4)


def test_ncl_clusters_only_after_its_warm_up(planted):
    training = assemble("FastNCL", planted, epochs=3, warm_up_epochs=2, n_prototypes=4, **SMALL)
    training.fit(verbose=False)
    assert [x["loss"]["prototypes"] > 0 for x in training.trainer.history] == [False, False, True]


def test_early_stopping_waits_for_the_warm_up(planted):
    settings = {"warm_up_epochs": 5, "stopping_step": 1, "epochs": 12, "n_prototypes": 4}
    training = assemble("FastNCL", planted, learning_rate=0.01, **settings, **SMALL)
    falling_scores = iter(range(0, -99, -1))
    training.trainer._valid_epoch = lambda _: (next(falling_scores), {})
    training.fit(verbose=False)
    assert len(training.trainer.history) == 7  # the warm-up, and then two misses


def test_no_round_of_kmeans_raises_the_error():
    x = torch.randn(300, 4, generator=torch.Generator().manual_seed(0))
    errors = []
    for rounds in range(8):
        torch.manual_seed(0)
        centres = kmeans(x, 12, rounds)
        errors.append(sq(x - centres[nearest_centres(x, centres)]).item())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 0.8 * errors[0]
    assert kmeans(torch.ones(5, 2), 9).tolist() == [[1, 1]] * 5
