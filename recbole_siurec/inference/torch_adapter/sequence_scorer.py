"""The scorer that asks a sequential torch model, RecBole's or a user's own."""

from collections.abc import Callable

import torch
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.model.abstract_recommender import AbstractRecommender
from torch import Tensor
from typing_extensions import override

from recbole_siurec.arrays.topk import Floats
from recbole_siurec.cached import cached
from recbole_siurec.evaluation.ranking import score_rows, split_into_blocks
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers.base import UserBatch
from recbole_siurec.inference.scorers.ordered import OrderedScorer, sequences_of
from recbole_siurec.inference.torch_adapter.model import TorchModel
from recbole_siurec.inference.torch_adapter.scorer import ModelScorer
from recbole_siurec.recbole_adapter.splits import Splits


class SequenceModelScorer(OrderedScorer, ModelScorer):
    """Gives the model each user's latest items. Someone new has the padding's user index."""

    def __init__(
        self, serving_arrays: ServingArrays, run: RunArrays, get_model: Callable[[], TorchModel]
    ) -> None:
        """Take the arguments of `ModelScorer`."""
        super().__init__(serving_arrays, run, get_model)
        self.max_length = run.settings.data.MAX_ITEM_LIST_LENGTH

    @cached
    @override
    def _dataset(self) -> Dataset:
        """The data set that joins to each user the lists of all their rows, held out or not."""
        splits = Splits.from_run_data(self._get_model().dataset.config, self._run.data)
        return splits.train.with_pasts(list(splits.by_name().values()))

    @override
    def personal_scores(self, batch: UserBatch) -> Floats:
        with self._borrow_model() as torch_model:
            model = torch_model.model
            dataset = self._dataset
            lists = dataset.pasts.extended(batch.users, sequences_of(batch))
            rows = Interaction(lists | {dataset.uid_field: torch.tensor(batch.users)})
            blocks = split_into_blocks(dataset, torch.arange(len(rows)), model)
            scores = torch.cat([score_rows(model, dataset, rows[block]) for block in blocks])
            return scores.float().numpy(force=True)

    @cached
    @override
    def item_vectors(self) -> Floats:
        with self._borrow_model() as torch_model:
            table = _find_item_table(torch_model.model, self.serving_arrays.n_items)
        return self._vectors.items if table is None else table.float().numpy(force=True)


def _find_item_table(model: AbstractRecommender, n_items: int) -> Tensor | None:
    """Return the model's first table that is named after the items and has a row for each."""
    for name, values in model.named_parameters():
        # A model that masks items, as BERT4Rec does, has one more row.
        if "item" in name.lower() and values.ndim == 2 and len(values) in (n_items, n_items + 1):
            return values[:n_items]
    return None
