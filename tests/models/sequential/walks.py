"""A log in which the order matters: users walk along a ring of items."""

import numpy as np
import pandas as pd

N_ITEMS = 40
TINY = {"embedding_size": 16, "MAX_ITEM_LIST_LENGTH": 6}
FAST = TINY | {"inner_size": 16, "sampled_negatives": 16, "min_batches": 4, "learning_rate": 0.02}
FAST |= {"dropout": 0.1}
GRU = TINY | {"hidden_size": 16, "epochs": 1}


def walks(n_users=80):
    """Each user's items and their `position`, in shuffled rows. One step in five skips an item."""
    rng = np.random.default_rng(0)
    rows = []
    for user in range(n_users):
        steps = rng.choice([1, 2], rng.integers(4, 13), p=[0.8, 0.2])
        items = (rng.integers(N_ITEMS) + steps.cumsum()) % N_ITEMS
        rows += [(f"u{user}", f"i{item}", position) for position, item in enumerate(items)]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "position"])
    return frame.sample(frac=1, random_state=0, ignore_index=True)


def with_times(frame):
    """The same log with a time in place of the position. The users end on different days."""
    steps_left = frame.groupby("user_id")["position"].transform("max") - frame["position"]
    days = 60 - steps_left - frame["user_id"].str[1:].astype(int) % 20
    return frame.drop(columns="position").assign(timestamp=1.7e9 + 86400 * days)


def items_by_user(frame):
    return frame.sort_values("position").groupby("user_id")["item_id"].agg(list).to_dict()
