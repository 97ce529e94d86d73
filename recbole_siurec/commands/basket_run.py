"""A run that holds out whole baskets, and is scored by completing them."""

import logging
from typing import Any

import numpy as np
import torch

from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.io.datasets.source import Source
from recbole_siurec.models.dpp.cooccurrence import Cooccurrence
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.loop import Metrics
from recbole_siurec.training.plan import Plan
from recbole_siurec.training.setup import TrainingSetup
from recbole_siurec.wording import pluralise

logger = logging.getLogger(__name__)
_TRAINING_SHARE = 0.8
_VALIDATION_SHARE = 0.1  # of the training baskets
_FEWEST_BASKETS = 3


def read_baskets(settings: Settings, source: Source) -> Splits:
    """Baskets of two or more items, shuffled and split. Each keeps its items in their order."""
    everything = Splits.read(build_config(settings), source, shuffle=False).train
    owners = everything.inter_feat[everything.uid_field].numpy()
    sizes = np.bincount(owners)
    kept = np.random.default_rng(settings.data.split_seed).permutation(np.flatnonzero(sizes > 1))
    if len(kept) < _FEWEST_BASKETS:
        raise InputError(
            f"{settings.dataset}: found {pluralise(len(kept), 'basket')} of two or more items, and "
            f"a run needs at least {_FEWEST_BASKETS}. See how it is read with inspect."
        )
    training = min(len(kept) - 1, round(_TRAINING_SHARE * len(kept)))
    groups = np.split(kept, [training - max(1, round(_VALIDATION_SHARE * training)), training])
    logger.info(
        "%s / %s / %s baskets in train / valid / test; left out %s of one item",
        *(f"{len(group):,}" for group in groups),
        pluralise((sizes == 1).sum(), "basket"),
    )
    rows = (torch.from_numpy(np.flatnonzero(np.isin(owners, group))) for group in groups)
    return Splits(*(everything.copy(everything.inter_feat[part]) for part in rows))


class BasketSetup(TrainingSetup):
    def __init__(self, settings: Settings, parts: Splits, method: str) -> None:
        super().__init__(settings, parts)
        self.method = method
        self.trainer.follow(Plan(metric="mpr"))
        self.valid_data = BasketCases(parts.valid, seed := settings.data.split_seed or 0)
        self.test_cases = BasketCases(parts.test, seed)

    def test(self) -> Metrics:
        return self.test_cases.metrics(self.model)

    def summary(self) -> dict[str, Any]:
        counter, baselines = Cooccurrence(self.config, self.loaders.parts["train"]), {}
        for name, counter.ignores_basket in (("popularity", True), ("cooccurrence", False)):
            baselines[name] = self.test_cases.metrics(counter)
        sizes = {"train": counter.baskets.shape[0], "valid": len(self.valid_data)}
        sizes["test"] = len(self.test_cases)
        return {"method": self.method, "baselines": baselines, "baskets": sizes}
