"""Which ratings are dislikes."""

import numpy as np
import pytest

from recbole_siurec.data.logs.ratings import find_dislikes, infer_rating_scale


@pytest.mark.parametrize(
    ("ratings", "low"),
    [
        ([1, 2, 3, 4, 5, 5], {1, 2}),
        ([0.5, 2, 2.5, 4, 5, 5], {0.5, 2}),
        ([0, 4, 5, 7, 8, 10, 9, 9], {0, 4}),
        ([0, 0, 0, 2, 8, 10], {2}),
        ([-1, 3, 8, 10, 9], {3}),
        ([20, 60, 80, 100], {20}),
        ([-1, 1, 1], {-1}),
        ([0, 0, 0, 1], {0}),
        ([-9.5, 0, 3], {-9.5}),
        ([1, 1, 1], set()),
        ([1, 1, 1, 1, 2, 2, 9], set()),
        ([1, 50, 3000], set()),
    ],
)
def test_low_ratings_on_each_scale(ratings, low):
    ratings = np.array(ratings, float)
    scale = infer_rating_scale(ratings, with_stars=True)
    assert set(ratings[find_dislikes(ratings, scale)]) == low
