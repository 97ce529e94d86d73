"""The steps of RecBole's sequential data set, moved to after the split.

RecBole turns a log into a row for every prefix, and then splits those rows. So its sequential
models have another split than its other models, and are scored by row with no item hidden. Here a
split holds the same plain rows for every model. A user's sequence is joined to them as a feature of
the user, and the prefixes are made of the training split alone.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Self

from recbole.data.dataset import Dataset, SequentialDataset
from recbole.data.interaction import Interaction
from recbole.data.transform import InverseItemSequence
from typing_extensions import override

from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.dataset.pasts import Pasts
from recbole_siurec.recbole_adapter.dataset.splitting import SplittingSteps

NO_STEPS = "No user has two events to train on, so there is no order to learn."
_FIELD_PROPERTIES = ("field2type", "field2source", "field2seqlen")


class SequenceSteps(SplittingSteps):
    """Stands before `SequentialDataset`, or before a model's own subclass of that.

    Attributes:
        pasts: The rows from which `join` takes each user's lists. Without them it adds none.
    """

    pasts: Pasts | None = None
    _plain_split: Dataset | None = None

    @property
    def holds_sequences(self) -> bool:
        """Whether each row has its own lists, as in RecBole's files of ready-made sessions."""
        return self.iid_field + self.config["LIST_SUFFIX"] in self.inter_feat

    @property
    @override
    def _keeps_order_of_rows(self) -> bool:
        return True  # Nothing else orders the events of one time.

    @override
    def data_augmentation(self) -> None:
        # A class that makes the prefixes in its own way, as DIEN's does, keeps RecBole's protocol.
        recbole_method = super().data_augmentation
        if recbole_method.__func__ is SequentialDataset.data_augmentation:
            return
        if self.time_field not in self.inter_feat:
            raise InputError(f"{self.config['model']} needs times. Name theirs with --time_column.")
        recbole_method()

    @override
    def _benchmark_presets(self) -> None:
        if self.holds_sequences:
            super()._benchmark_presets()

    @override
    def build(self) -> list[Dataset]:
        has_order = self.time_field in self.inter_feat or self.is_in_order
        if self.config["split_dates"] and not has_order and not self.is_final:
            raise InputError(
                "A sequential model needs the events' order, and the log has neither times nor a "
                "column named position. Name the column that gives it with --time_column."
            )
        return super().build()

    def with_pasts(self, splits: Sequence[Dataset]) -> Self:
        """Return a copy that joins to each user the lists of their rows in these `splits`."""
        dataset = self.copy(self.inter_feat)
        dataset.pasts = Pasts(splits)
        return dataset

    def with_prefixes(self) -> Self:
        """Return this split as RecBole's models train on it, with a row for every prefix."""
        if self.holds_sequences:
            return self
        prefixes = Pasts([self]).prefixes()
        targets = {field: values for field, values in prefixes.items() if field in self.inter_feat}
        dataset = self.copy(Interaction(targets))
        if not len(dataset):
            raise InputError(NO_STEPS)
        dataset.pasts = None
        dataset._plain_split = self
        for name in _FIELD_PROPERTIES:  # All splits share these, and a run stores them.
            setattr(dataset, name, dict(getattr(self, name)))
        dataset._aug_presets()
        dataset.inter_feat = Interaction(prefixes)
        return dataset

    @override
    def join(self, df: Interaction) -> Interaction:
        if self.pasts is not None and self.uid_field in df:
            if self.config["ITEM_LIST_LENGTH_FIELD"] not in df:
                df.update(Interaction(self.pasts.latest(df[self.uid_field].numpy())))
            # The other transforms only add what a loss reads.
            if self.config["transform"] == "inverse_itemseq":
                df = InverseItemSequence(self.config)(self, df)
        return super().join(df)

    @override
    def counter(self, field: str) -> Counter[int]:
        # The metrics of popularity count every training row, and a user's first is no prefix's.
        if self._plain_split is not None:
            return self._plain_split.counter(field)
        return super().counter(field)
