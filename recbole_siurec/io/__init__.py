"""From files, folders and data frames to one table of named columns.

`formats.open_file` is the way in. It unpacks a file (`files`), recognises its format by its first
bytes, and hands it to a library or to `text/` or `nested/`. The files of a folder are opened one by
one and joined (`folders`, `shards`). The result is a `table.Table`, whose columns `values` turns
into ids and numbers. `datasets/` finds a data set's files by its name or path.

What the columns mean is decided one layer up, in `data/`.
"""
