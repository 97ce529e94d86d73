"""A small log whose next item can be told from the last one, and only from that."""

import numpy as np
import pandas as pd

N_ITEMS = 60


def planted_visits(visits=700, seed=0):
    """Each visit walks up the items, mostly one at a time, and now and then looks back."""
    rng = np.random.default_rng(seed)
    rows = []
    for visit in range(visits):
        user = rng.integers(150)
        item = rng.integers(N_ITEMS)
        start = pd.Timestamp("2024-03-01") + pd.Timedelta(hours=2 * visit)
        for step in range(rng.integers(2, 6)):
            time = start + pd.Timedelta(minutes=step)
            rows.append((f"u{user}", f"s{visit}", f"i{item}", time, step))
            item = (item + rng.choice([1, 2, -1], p=[0.7, 0.2, 0.1])) % N_ITEMS
    return pd.DataFrame(rows, columns=["user_id", "session_id", "item_id", "time", "position"])


def planted_catalog():
    """It also has `unseen`, which nobody has looked at, and which only `i7` is like."""
    numbers = range(N_ITEMS)
    return pd.DataFrame(
        {
            "item_id": [f"i{number}" for number in numbers] + ["unseen"],
            "category": ["rare" if n == 7 else ("even", "odd")[n % 2] for n in numbers] + ["rare"],
        }
    )
