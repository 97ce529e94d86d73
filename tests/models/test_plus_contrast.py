"""SIURecPlus's contrast between users and items, against a dense computation."""

import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import normalize

import recbole_siurec
from tests.helpers import BRIEF, EXACT, SMALL, assemble, known_to
from tests.models import dense


def dense_output(x, edges):
    """The sum of the table and two of SIURec's layers."""
    layers = [x]
    for _ in range(2):
        coarse = dense.normalised(edges) @ layers[-1]
        weights = edges * (1 + normalize(coarse) @ normalize(coarse).T) / 2
        fine = weights @ layers[-1] / weights.sum(1, keepdim=True).clamp_min(1e-30)
        layers.append(coarse + fine)
    return sum(layers)


@pytest.mark.parametrize(
    ("settings", "weight", "temperature", "rows"),
    [
        ({}, 0.1, 0.2, 90),
        ({"cl_weight": 0.7, "temperature": 0.5, "contrast_rows": 40}, 0.7, 0.5, 40),
    ],
    ids=["defaults", "given"],
)
def test_each_user_picks_their_item_out_of_the_batchs(planted, settings, weight, temperature, rows):
    fixed = {"alpha_u": 0.3, "omega": [1, 0.4], "train_batch_size": 90}
    training = assemble("SIURecPlus", planted, **EXACT, **fixed, **settings)
    model, batches = training.model, list(training.train_data)
    n_users, n_items = map(len, model.vectors())
    pairs = [torch.cat([batch[field] for batch in batches]) for field in ("user_id", "item_id")]
    matrix = sp.coo_array((torch.ones(len(pairs[0])), tuple(pairs)), (n_users, n_items))

    z, batch = dense_output(model.table, dense.adjacency(matrix)), batches[0]
    users, items = z[batch["user_id"][:rows]], z[batch["item_id"][:rows] + n_users]
    assert dense.al(users, items) > 0.01
    assert len(users.unique(dim=0)) < rows  # repeats stay in
    expected = weight * dense.nce(users, items, temperature)

    contrast = model.loss_terms(batch)["contrast"]
    torch.testing.assert_close(contrast, expected, rtol=1e-5, atol=1e-6)
    got, wanted = (torch.autograd.grad(each, model.table)[0] for each in (contrast, expected))
    torch.testing.assert_close(got, wanted, rtol=1e-3, atol=1e-4 * wanted.abs().max().item())


def test_the_contrast_trains_the_model_but_not_the_weighting_window(planted):
    settings = SMALL | known_to("SIURecPlus", BRIEF) | {"window_steps": 5, "epochs": 1}
    settings |= {"alpha_factor": 1, "reg_weight": 1e-4}
    without, strong = (
        recbole_siurec.run("SIURecPlus", planted, cl_weight=weight, **settings) for weight in (0, 5)
    )
    assert without["weights"] == strong["weights"]
    first, second = (result["history"][0]["loss"] for result in (without, strong))
    assert first["contrast"] == 0 < second["contrast"]
    assert first["bpr"] != pytest.approx(second["bpr"], rel=1e-2)
