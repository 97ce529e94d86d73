"""The sampler of negative items."""

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.nn.sampling import NegativeSampler


@given(st.integers(0, 1000), st.integers(0, 60))
def test_negatives_are_uniform_over_the_free_items(seed, pairs):
    rng = np.random.default_rng(seed)
    taken = pair_matrix(rng.integers(4, size=pairs), rng.integers(1, 8, pairs), (4, 8))
    torch.manual_seed(seed)
    drawn = NegativeSampler(taken)(torch.arange(4).repeat(4000)).view(-1, 4)
    for row, known in enumerate(taken.toarray()):
        free = ~known
        free[0] = known[1:].all()
        np.testing.assert_allclose(
            np.bincount(drawn[:, row], minlength=8) / 4000, free / free.sum(), atol=0.04
        )
        assert free[drawn[:, row]].all()
