"""Reading tables of interactions into a `Log`.

`reader.py` leads. For each file, `opening.py` gives a table whose columns have roles, and
`table_reader.py` turns its cells into arrays. `cleaning.py` then drops the unusable rows.
"""
