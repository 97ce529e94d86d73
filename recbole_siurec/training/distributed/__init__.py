"""One training in several processes, called ranks.

On each machine the calling process is the first rank. `process_group` starts `launcher`, in
which torch's elastic launcher starts and supervises the machine's other ranks, each a `follower`:

    the caller ── launcher ─┬─ follower
                            └─ follower

The caller stays a rank because it holds what cannot be sent: the data in memory, the lock on the
run's folder, and the open logs. `placement` says where each rank runs and how they meet, `ranks`
has their messages, and `watch` notices when one is lost.

Each rank takes a share of every batch, and the gradients are averaged, by NCCL on GPUs and by gloo
on CPUs. Rank 0 reads the data, validates and writes, and hands the others its weights before each
epoch. Uniformity, contrasts and `hide_batch` see only a rank's share, so a result depends a little
on `nproc`. A run may be resumed with any `nproc`.

The followers never import the user's script, so it needs no `if __name__ == "__main__"` guard.
"""
