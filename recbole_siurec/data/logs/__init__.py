"""A `Log`, what each of its rows says, and which rows a model learns from.

`signals.py`, `ratings.py` and `orders.py` serve the reader. `selection.py` chooses the events by
the rules in `likes.py` and `outliers.py`. `overlap.py` and `foreign.py` check a later file.
"""
