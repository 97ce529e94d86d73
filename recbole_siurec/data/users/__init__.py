"""The user table: what is known of people beside their events, such as a country or an age.

`table.py` reads it with the catalogue's reader, and `column_types.py` says which of its columns are
used. `labels.py` numbers its values, and is all that serving imports.
"""
