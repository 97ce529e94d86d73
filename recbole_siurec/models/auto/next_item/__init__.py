"""Auto's lists of the next item: what a visitor will take now, given what they have just done.

docs/next-item.md gives the method. Serving needs NumPy and SciPy alone:

- `links.py`, `item_vectors.py` and `item_statistics.py` count what followed what, and what is
  popular. `state.py` holds all of that for one moment.
- `candidates.py` gathers one visitor's candidates and their features, and `plain_lists.py` makes
  the lists that need no ranker.
- `predictor.py` joins the state and the ranker, and `scorer.py` serves them.

`folds.py` cuts the end off a log, and `training.py`, which needs torch, learns and tests on it.
`later_lists.py` tests a stored model on later events.
"""
