"""One training in several processes, called ranks.

On each machine the calling process is the first rank. `process_group` starts `launcher`, in
which torch's elastic launcher starts and supervises the machine's other ranks, each a `follower`:

    the caller ── launcher ─┬─ follower
                            └─ follower

The caller stays a rank because it holds what cannot be sent: the data in memory, the lock on the
run's folder, and the open logs. `placement` says where each rank runs and how they meet, `ranks`
has their messages, and `watch` notices when one is lost.
"""
