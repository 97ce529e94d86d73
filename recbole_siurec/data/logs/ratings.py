"""Which ratings are dislikes."""

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.reading import RatingScale

_LOW_SHARE_OF_SCALE = 0.45  # so 1 and 2 of five stars are low, and up to 4 of ten
_TOPS = (1, 2, 3, 4, 5, 6, 7, 10, 20, 100)
_UNRATED_SHARE = 0.2
_MOST_LOW = 2 / 3


def rating_scale(ratings: NDArray[np.float64], with_stars: bool) -> RatingScale:
    """Work out the scale of a column of ratings, in which NaN is a missing one.

    A number below zero, and the 0 of a yes or no, always speak against an item. Few stars do so
    only `with_stars`: the papers' protocols count them as positives.
    """
    ratings = ratings[~np.isnan(ratings)]
    if not len(ratings):
        return RatingScale(None)
    highest = float(np.quantile(ratings, 0.999, method="lower" if len(ratings) > 100 else "higher"))
    if np.isin(ratings, (0, 1)).all():
        return RatingScale(0.5 if highest else None)
    # On a scale of stars, a lone -1 or a very common 0 is how a site writes "not rated".
    unrated: tuple[float, ...] = ()
    if highest > 2 and (ratings[ratings < 0] == -1).all():
        is_common = (ratings == 0).mean() >= _UNRATED_SHARE
        unrated = (-1.0, 0.0) if is_common else (-1.0,)
    ratings = ratings[~np.isin(ratings, unrated)]
    if ratings.min() < 0:
        return RatingScale(0.0)
    if not with_stars or highest > _TOPS[-1]:
        return RatingScale(None, unrated)
    lowest_like = _LOW_SHARE_OF_SCALE * next(top for top in _TOPS if top >= highest)
    # Counts of plays or of purchases are mostly small. Ratings are mostly high.
    is_count = (ratings < lowest_like).mean() > _MOST_LOW
    return RatingScale(None if is_count else round(lowest_like, 2), unrated)


def is_low(ratings: NDArray[np.float64], scale: RatingScale) -> NDArray[np.bool_]:
    """Return which of the ratings are dislikes on this scale."""
    if scale.lowest_like is None:
        return np.zeros(len(ratings), bool)
    return (ratings < scale.lowest_like) & ~np.isin(ratings, scale.unrated)
