"""What a log means: its columns, events, splits and catalogue. Nothing here imports torch.

Two types hold interactions. A `Log` (`logs/log.py`) is rows as they were read, with ids as text.
`Events` (`events.py`) are arrays of user and item indices, which models, baselines and scorers use.

`loading.load_source` is the way in. From there a log travels through these folders:

1. `recbole_siurec.io` opens a file, a folder or a DataFrame as a table of named columns.
2. `roles/` works out which column is the user, the item, the rating and the time. Where that is
   in doubt, it stops and names the flag that would settle it.
3. `interactions/` reads those columns into a `Log`, and drops the rows that cannot be used. What
   it worked out is kept as a `Reading` (`reading.py`), so that later files are read alike.
4. `logs/` says what each row means: a like, a look, a return or a dislike. Under `split_dates`, as
   in `fit`, it then selects the rows to learn from, without robots and misdated rows.
5. `catalog/` reads the table of items, `users/` that of users, and `knowledge.py` a knowledge
   graph, where there are any.
6. `recbole_siurec.recbole_adapter.dataset` applies RecBole's filters and numbers the ids. It cuts
   the rows as `splits/` says, and each split then has its `Events`.

Every step adds what it decided or dropped to one `ReadReport`, which `summary.py` shows for
`inspect`.
"""
