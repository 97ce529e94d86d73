"""Auto's lists of the next item: what a visitor will take now, given what they have just done.

Each item keeps its strongest links to other items, with several measures of each. A visitor's
candidates are the best of a fixed mix of the links from their last events, the popular items and
their own. A ranker like that of the next period orders them, unless the mix or a plain list does
better on validation. The user table is not used.

All but the ranker is a sparse count, so time and memory grow linearly with the log. Half-lives are
counted in events of the whole log, so that without any setting they are minutes on a busy news site
and months in a small shop.

Serving needs NumPy and SciPy alone:

- `links.py`, `item_vectors.py` and `item_statistics.py` count what followed what, and what is
  popular. `state.py` holds all of that for one moment.
- `candidates.py` gathers one visitor's candidates and their features, and `plain_lists.py` makes
  the lists that need no ranker.
- `predictor.py` joins the state and the ranker, and `scorer.py` serves them.

`folds.py` cuts the end off a log, and `training.py`, which needs torch, learns and tests on it.
`later_lists.py` tests a stored model on later events.
"""
