"""A training that holds out whole baskets, and is scored by completing them."""

import logging
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from recbole.data.dataset import Dataset
from typing_extensions import override

from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.io.datasets.source import DataSource
from recbole_siurec.models.dpp.cooccurrence import Cooccurrence
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)

_SHARE_BEFORE_TEST = 0.8
_VALIDATION_SHARE = 0.1  # of the baskets that are not in the test
_MIN_BASKETS = 3  # one for each split


def read_baskets(settings: Settings, source: DataSource) -> Splits:
    """Read baskets, and deal those of two or more items into the three splits at random.

    Args:
        settings: Settings under which each basket is read as a user, and nothing is split.
        source: Where the data is.

    Returns:
        The splits. Each basket lies in one of them, with its items in the order of the file.

    Raises:
        InputError: There are too few baskets to give each split one.
    """
    dataset = Splits.read(build_config(settings), source, shuffle=False).train
    basket_of_row = dataset.inter_feat[dataset.uid_field].numpy()
    sizes = np.bincount(basket_of_row)
    rng = np.random.default_rng(settings.data.split_seed)
    baskets = rng.permutation(np.flatnonzero(sizes > 1))
    if len(baskets) < _MIN_BASKETS:
        raise InputError(
            f"{settings.dataset}: found {pluralise(len(baskets), 'basket')} of two or more items, "
            f"and a run needs at least {_MIN_BASKETS}. See how it is read with inspect."
        )

    test_start = min(len(baskets) - 1, round(_SHARE_BEFORE_TEST * len(baskets)))
    valid_start = test_start - max(1, round(_VALIDATION_SHARE * test_start))
    train, valid, test = np.split(baskets, [valid_start, test_start])
    logger.info(
        "%s baskets in train / valid / test; left out %s of one item",
        f"{len(train):,} / {len(valid):,} / {len(test):,}",
        pluralise((sizes == 1).sum(), "basket"),
    )

    def select(split_baskets: NDArray[np.integer]) -> Dataset:
        rows = np.flatnonzero(np.isin(basket_of_row, split_baskets))
        return dataset.copy(dataset.inter_feat[torch.from_numpy(rows)])

    return Splits(select(train), select(valid), select(test))


class BasketSetup(TrainingSetup):
    """A training that is validated and tested by completing baskets. `mpr` chooses the epoch.

    Attributes:
        method: The name of the method, for the result.
        valid_data: The validation baskets.
        test_cases: The test baskets.
    """

    valid_data: BasketCases

    def __init__(self, settings: Settings, splits: Splits, method: str) -> None:
        """Build the model and its trainer.

        Args:
            settings: The run's settings.
            splits: The baskets, as `read_baskets` returns them.
            method: The name of the method, for the result.
        """
        super().__init__(settings, splits)
        self.method = method
        self.trainer.apply_plan(Plan(metric="mpr"))
        seed = settings.data.split_seed or 0
        self.valid_data = BasketCases(splits.valid, seed)
        self.test_cases = BasketCases(splits.test, seed)

    @override
    def test(self) -> Metrics:
        return self.test_cases.metrics(self.model)

    @override
    def summary(self) -> dict[str, Any]:
        # Both baselines come from the same counts, so one model serves for the two.
        baseline = Cooccurrence(self.config, self.loaders.splits["train"])
        baseline.ignores_basket = True
        popularity = self.test_cases.metrics(baseline)
        baseline.ignores_basket = False
        cooccurrence = self.test_cases.metrics(baseline)
        return {
            "method": self.method,
            "baselines": {"popularity": popularity, "cooccurrence": cooccurrence},
            "baskets": {
                "train": baseline.baskets.shape[0],
                "valid": len(self.valid_data),
                "test": len(self.test_cases),
            },
        }
