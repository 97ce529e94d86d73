"""Normalised EASE against its formula."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recbole_siurec.arrays.matrices import history_matrix
from recbole_siurec.kernels import choose
from recbole_siurec.models.normease.solver import EaseSolver, ItemSettings, solves_densely
from tests.models import dense
from tests.models.dense import random_histories

CPU = torch.device("cpu")
SETTINGS = ItemSettings(item_l2=4, user_power=0.5, item_dropout=0.3, item_power=0.2, half_life=3)


@pytest.mark.parametrize("backend", ["reference", "torch", "numba"])
@pytest.mark.parametrize(
    ("solver", "max_error", "max_relative_error"), [("dense", 1e-5, 1e-5), ("iterative", 0.1, 0.03)]
)
def test_scores_are_the_formula(backend, solver, max_error, max_relative_error):
    histories = random_histories()
    model = EaseSolver(histories, solver)
    ages = histories.toarray()
    is_unseen = ages == 0
    for settings in (SETTINGS, replace(SETTINGS, item_l2=30, half_life=0, user_power=0)):
        scores = model.scores(choose(backend, CPU), CPU, settings, histories).numpy()
        error = scores - dense.ease_scores(ages, settings)
        assert np.abs(error).max() < max_error
        assert np.linalg.norm(error[is_unseen]) < max_relative_error * np.linalg.norm(
            scores[is_unseen]
        )


def test_a_large_catalogue_is_never_inverted():
    assert solves_densely("auto", 6040, 3416, 800_000)
    assert not solves_densely("auto", 22_363, 12_101, 150_000)
    assert not solves_densely("auto", 10**6, 16_385, 10**8)
    items = np.arange(1, 200_000)
    histories = history_matrix(items % 5000, items, (5000, 200_000))
    scores = EaseSolver(histories, "auto").scores(
        choose("numba", CPU), CPU, SETTINGS, histories[[7]]
    )
    assert scores.isfinite().all()


def test_rough_scores_are_near_the_exact_ones_and_are_not_kept():
    histories = random_histories()
    kernels = choose("numba", CPU)
    model = EaseSolver(histories, "iterative")
    exact = model.scores(kernels, CPU, SETTINGS, histories)
    model.is_rough = True
    rough = model.scores(kernels, CPU, SETTINGS, histories)
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()
    model.is_rough = False
    assert torch.equal(model.scores(kernels, CPU, SETTINGS, histories), exact)
