"""The types that trainers take and give, in their public methods and in their hooks."""

from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeAlias

from recbole.data.dataloader import AbstractDataLoader, KnowledgeBasedDataLoader
from recbole.data.interaction import Interaction
from torch import Tensor

from recbole_siurec.evaluation.baskets import BasketCases
from recbole_siurec.evaluation.full_ranking import FullRanking
from recbole_siurec.training.batches import Batches
from recbole_siurec.training.windows import SequenceBatches


class BatchSource(Protocol):
    """What an epoch runs over. Each iteration is one epoch, and the length counts its steps."""

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Interaction]: ...


# The training split as `fit` gets it: this package's batches, or one of RecBole's loaders.
TrainData: TypeAlias = Batches | SequenceBatches | AbstractDataLoader | KnowledgeBasedDataLoader

# A validation or test split. Where there may be none, test its truth value: it may also be empty.
EvalData: TypeAlias = FullRanking | BasketCases | AbstractDataLoader

# The terms of one batch's loss by name. Each is a scalar, and their sum is minimised.
LossTerms: TypeAlias = dict[str, Tensor]

# What `_train_epoch` returns, as in RecBole: the loss summed over the steps, or one sum a term.
EpochLoss: TypeAlias = float | tuple[float, ...] | None

# RecBole's `callback_fn`, which gets the epoch, counted from 0, and its validation score.
ValidationCallback: TypeAlias = Callable[[int, float], None]

# The three dictionaries below are stored as they are, so their keys are part of the file formats.

# One entry of a run's history: "epoch" (from 1), "learning_rate", "loss" (each term's mean) and
# "seconds". A validated epoch also has "valid" (the metrics) and "validation_seconds".
EpochRecord: TypeAlias = dict[str, Any]

# A model's "state_dict" and RecBole's "other_parameter". The best weights also have their "epoch".
Weights: TypeAlias = dict[str, Any]

# All that a training resumes from. A subclass adds keys for what it has found out.
TrainerState: TypeAlias = dict[str, Any]
