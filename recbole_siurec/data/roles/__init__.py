"""Which column holds the users, the items, the times and the types of event.

`table.read_table` is the way in, and `infer_roles.py` gives the order in which roles are settled.
"""
