"""Tables that are written as text.

A file is decoded (`encoding`), its separator and quotes are settled (`separators`), and the
resulting `cells` become a table once the `header` is found. `lists` reads text that is no table.
"""
