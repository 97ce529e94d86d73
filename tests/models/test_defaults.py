"""Each model's defaults beat popularity on small dense data, where strong contrasts do harm.

The data has no order, so the sequential models are left out.
"""

import numpy as np
import pandas as pd
import pytest

import recbole_siurec
from recbole_siurec.config.registry import builtin_models, find_model
from tests.helpers import SEQUENTIAL

BASKET_MODELS = {"DPP", "Cooccurrence"}
N_USERS = 150
N_ITEMS = 100
N_TASTES = 3


def skewed_frame():
    """Every user prefers the popular items, and those of their own taste five times as much."""
    rng = np.random.default_rng(0)
    items = np.arange(N_ITEMS)
    rows = []
    for user in range(N_USERS):
        chances = np.where(items % N_TASTES == user % N_TASTES, 5, 1) / (items + 3)
        taken = rng.choice(items, rng.integers(10, 20), replace=False, p=chances / chances.sum())
        rows += [(f"u{user}", f"i{item}") for item in taken]
    return pd.DataFrame(rows, columns=["user_id", "item_id"])


@pytest.mark.parametrize("name", sorted(set(builtin_models()) - BASKET_MODELS - SEQUENTIAL))
def test_the_defaults_beat_popularity(name, planted):
    has_graph = find_model(name).abilities.needs_knowledge_graph
    result = recbole_siurec.run(name, planted if has_graph else skewed_frame())
    assert result["test"]["ndcg@10"] > result["baselines"]["popularity"]["ndcg@10"]
