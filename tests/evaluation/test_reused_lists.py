"""The test's lists, where they are cut from the validation's longer ones."""

import pytest
import torch

from recbole_siurec.evaluation import long_lists
from recbole_siurec.evaluation.ranking import top_items
from recbole_siurec.models.normease.solver import ItemSettings
from tests.helpers import assemble

SETTINGS = ItemSettings(item_l2=4, user_power=0.5, item_dropout=0.3, item_power=0.2, half_life=3)


@pytest.mark.parametrize(("spare", "k"), [(0, 3), (1, 3), (32, 3), (32, 15)])
def test_the_test_takes_what_it_can_from_the_validations_lists(planted, monkeypatch, spare, k):
    """Beyond a user's own cluster, which 15 items exceed, the scores tie."""
    monkeypatch.setattr(long_lists, "_SPARE_ITEMS", spare)
    training = assemble("NormEASE", planted, item_trials=0)
    n_ranked = []
    model = training.model
    (valid, test) = map(training.loaders.ranking, ("valid", "test"))

    def rank(users, seen, k):
        n_ranked.append(len(users))
        return top_items(model, valid.dataset, users, seen, k)

    def ranked_anew(ranking):
        expected = rank(ranking.users, ranking.seen, k)[1]
        n_ranked.clear()
        lists = long_lists.rank_with_reuse(model, ranking.users, ranking.seen, k, rank)
        assert torch.equal(lists, expected)
        return sum(n_ranked)

    assert ranked_anew(valid.sample(100)) >= 100
    assert (ranked_anew(test) == 20) == (spare > 0 and k == 3)
    model.use_item_settings(SETTINGS)
    assert ranked_anew(test) >= 120
    assert ranked_anew(valid) == 120  # it hides less
