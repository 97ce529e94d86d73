"""The catalogue: a table of items, with their words, categories, numbers and vectors.

`table.py` reads it, with the help of `ids.py`, `variants.py`, `vectors.py` and `column_types.py`.
`tokens.py`, `projection.py`, `content.py` and `graph.py` turn it into the features and the graph
that models use. They leave out the columns that `filter_only.py` keeps for rules.
"""
