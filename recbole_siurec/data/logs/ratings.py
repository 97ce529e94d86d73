"""Which ratings are dislikes."""

import numpy as np

from recbole_siurec.data.array_types import Floats, Mask
from recbole_siurec.data.reading import RatingScale

_SCALE_TOPS = (1, 2, 3, 4, 5, 6, 7, 10, 20, 100)
_LOW_SHARE_OF_SCALE = 0.45  # so 1 and 2 of five stars are low, and up to 4 of ten
_TOP_QUANTILE = 0.999  # stands for the highest rating, so that a stray number sets no scale
_MIN_RATINGS_FOR_STRAYS = 100  # among fewer, the very highest rating counts
_MIN_UNRATED_SHARE = 0.2  # so many zeros mean "not rated"
_MAX_LOW_SHARE = 2 / 3


def infer_rating_scale(ratings: Floats, with_stars: bool) -> RatingScale:
    """Work out the scale of a column of ratings.

    A number below zero, and the 0 of a yes or no, always speak against an item.

    Args:
        ratings: The column, with NaN for a missing rating.
        with_stars: Whether few stars speak against an item too. The papers' protocols count them
            as positives.
    """
    ratings = ratings[~np.isnan(ratings)]
    if not len(ratings):
        return RatingScale(None)
    if len(ratings) > _MIN_RATINGS_FOR_STRAYS:
        highest = float(np.quantile(ratings, _TOP_QUANTILE, method="lower"))
    else:
        highest = float(ratings.max())
    if np.isin(ratings, (0, 1)).all():
        return RatingScale(0.5 if highest else None)

    unrated = _unrated_marks(ratings, highest)
    ratings = ratings[~np.isin(ratings, unrated)]
    if ratings.min() < 0:
        return RatingScale(0.0)
    if not with_stars or highest > _SCALE_TOPS[-1]:
        return RatingScale(None, unrated)
    scale_top = next(top for top in _SCALE_TOPS if top >= highest)
    lowest_like = _LOW_SHARE_OF_SCALE * scale_top
    # Counts of plays or of purchases are mostly small. Ratings are mostly high.
    is_count = (ratings < lowest_like).mean() > _MAX_LOW_SHARE
    return RatingScale(None if is_count else round(lowest_like, 2), unrated)


def _unrated_marks(ratings: Floats, highest: float) -> tuple[float, ...]:
    """Return how a site writes "not rated" on a scale of stars: a lone -1, or a very common 0."""
    are_stars = highest > 2 and (ratings[ratings < 0] == -1).all()
    if not are_stars:
        return ()
    if (ratings == 0).mean() >= _MIN_UNRATED_SHARE:
        return (-1.0, 0.0)
    return (-1.0,)


def find_dislikes(ratings: Floats, scale: RatingScale) -> Mask:
    """Return which of the `ratings` are dislikes on this `scale`."""
    if scale.lowest_like is None:
        return np.zeros(len(ratings), bool)
    return (ratings < scale.lowest_like) & ~np.isin(ratings, scale.unrated)
