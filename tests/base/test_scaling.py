"""The settings that are scaled to the data."""

import numpy as np
import pytest
import scipy.sparse as sp

import recbole_siurec
from recbole_siurec.base.scaling import ByDensity, DataProfile
from tests.helpers import SMALL


def test_the_density_is_the_share_of_two_pairs_whose_crossing_is_a_pair():
    taken = np.random.default_rng(0).random((12, 9)) < np.linspace(0.9, 0, 9)
    users, items = taken.nonzero()
    profile = DataProfile.measure(sp.csr_array(taken))
    assert profile.density == pytest.approx(taken[users][:, items].mean())


def test_the_noise_level_is_the_second_singular_value_of_a_random_graph():
    taken = np.random.default_rng(0).random((600, 300)) < 0.05
    normalised = taken / np.sqrt(taken.sum(1)[:, None] * taken.sum(0))
    second = np.linalg.svd(normalised, compute_uv=False)[1]
    assert DataProfile.measure(sp.csr_array(taken)).noise_level == pytest.approx(second, rel=0.1)


def test_a_weight_moves_between_its_two_values_and_a_count_takes_the_nearer():
    def values(rule, *densities):
        return [rule.value_for(DataProfile(1000, density, 0.5)) for density in densities]

    halfway = (0.01 * 0.2) ** 0.5
    assert values(ByDensity(0.4, 0.004), 0, 0.01, halfway, 0.2, 1) == [0.4, 0.4, 0.04, 0.004, 0.004]
    assert values(ByDensity(0, 256), 0.04, 0.05) == [0, 256]


def test_only_an_empty_setting_is_scaled_and_a_refit_takes_it_over(planted):
    result = recbole_siurec.run("AUPlus", planted, gamma=3, epochs=1, refit=True, **SMALL)
    assert result["chosen"].keys() == {"cl_weight"}
    assert result["chosen"]["cl_weight"] < 0.1
    settings = recbole_siurec.load(result["output"]).model.settings
    assert (settings.gamma, settings.cl_weight) == (3, result["chosen"]["cl_weight"])
