"""How many users are scored at a time, where each gets a score for every item."""

_SCORES_PER_BLOCK = 1 << 21
_MIN_USERS_PER_BLOCK = 64


def dense_block_size(n_items: int) -> int:
    """Return a multiple of 64 users whose scores for `n_items` items take little memory."""
    multiple = _SCORES_PER_BLOCK // n_items // _MIN_USERS_PER_BLOCK
    return _MIN_USERS_PER_BLOCK * max(1, multiple)
