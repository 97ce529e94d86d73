"""Training the ranker of the next item, choosing on validation what is served, and testing that."""

import logging
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.item_lists import ItemLists
from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.arrays.topk import Floats
from recbole_siurec.data.catalog.content import Content
from recbole_siurec.data.ordered_events import OrderedEvents
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
from recbole_siurec.evaluation.list_metrics import ListMetrics
from recbole_siurec.models.auto.next_item.candidates import MOST_STEPS, Candidates
from recbole_siurec.models.auto.next_item.cases import Cases
from recbole_siurec.models.auto.next_item.folds import TEST, VALIDATION, Folds
from recbole_siurec.models.auto.next_item.item_statistics import DEGREE_STATISTICS
from recbole_siurec.models.auto.next_item.links import link_by_content
from recbole_siurec.models.auto.next_item.plain_lists import PlainLists
from recbole_siurec.models.auto.next_item.predictor import MIX, RANKER, NextItemPredictor
from recbole_siurec.models.auto.next_item.state import NextItemSetup, NextItemState
from recbole_siurec.models.auto.ranker import Ranker
from recbole_siurec.models.auto.ranker_training import (
    RankerDataset,
    RankerSchedule,
    fit_ranker,
    init_ranker,
)
from recbole_siurec.models.auto.settings import AutoSettings
from recbole_siurec.models.sequential.training import train_encoder

logger = logging.getLogger(__name__)

_MOST_CASES = 10_000  # of one fold
_SAMPLED_CANDIDATES = 48  # the ranker learns from the next item, and from the others drawn evenly
_ANONYMOUS_SHARE = 0.25  # of a known user's cases that it learns from as if they had not logged in
_CASES_PER_STEP = 256
_LEARNING_RATE = 0.01
_EPOCHS = 8
_STEPS = (100, 1000)  # the fewest and the most
# The weight decay times the number of cases, so that the few cases of a small log are not learned
# by heart.
_TOTAL_WEIGHT_DECAY = 10_000
_MOST_WEIGHT_DECAY = 10
_SASREC_WIDTH = 64
_DEGREE_FEATURES = {f"item.{name}" for name in DEGREE_STATISTICS}


@dataclass(frozen=True)
class NextItemOutcome:
    """What a training gives.

    Attributes:
        predictor: The model, with the counts of all events.
        validation: The lists on validation, beside the baselines'.
        test: The lists on the test, likewise.
        lists: For the model and for each baseline, the name of the list that did best.
        compared: The validation metric of the ranker, the mix and each plain list, by name.
    """

    predictor: NextItemPredictor
    validation: HoldoutLists
    test: HoldoutLists
    lists: dict[str, str]
    compared: dict[str, float]


class _Examples:
    """Gathers the ranker's data from the cases whose next item is among their candidates."""

    def __init__(self, generator: np.random.Generator) -> None:
        self._generator = generator
        self._names: list[str] = []
        self._items: list[NDArray[np.int32]] = []
        self._features: list[NDArray[np.float16]] = []

    def add(self, items: NDArray[np.int32], names: list[str], features: Floats, row: int) -> None:
        """Keep the candidate in this `row`, which came next, and a sample of the other `items`."""
        draws = self._generator.random(len(items))
        draws[row] = -1
        rows = draws.argsort()[:_SAMPLED_CANDIDATES]
        # A short sample is repeated, and its repeats are marked as padding.
        padded_rows = np.resize(rows, _SAMPLED_CANDIDATES)
        self._names = names
        self._items.append(items[padded_rows] * (np.arange(_SAMPLED_CANDIDATES) < len(rows)))
        self._features.append(features[padded_rows].astype(np.float16))

    def to_datasets(self) -> list[RankerDataset]:
        """Return the examples as one data set, or as none if there are none."""
        if not self._items:
            return []
        gains = np.zeros((len(self._items), _SAMPLED_CANDIDATES), np.float32)
        gains[:, 0] = 1
        return [RankerDataset(self._names, np.array(self._items), np.array(self._features), gains)]


class NextItemTrainer:
    """Goes through the folds from the oldest on, and scores each before learning from it."""

    def __init__(
        self,
        sequences: OrderedEvents,
        setup: NextItemSetup,
        content: Content | None,
        settings: AutoSettings,
        seed: int,
    ) -> None:
        """Prepare a training.

        Args:
            sequences: All events.
            setup: What holds at every moment of the log.
            content: The catalogue, if there is one.
            settings: They give the ranker's width, and whether it reads degrees and FastSASRec.
            seed: For the samples and the ranker's weights.
        """
        self._sequences = sequences
        self._setup = setup
        self._content = content
        self._settings = settings
        self._seed = seed
        self._generator = np.random.default_rng(seed)
        self._datasets: list[RankerDataset] = []
        self._content_links = None

    def fit_state(self, past: OrderedEvents) -> NextItemState:
        """Count the events in `past`. The catalogue's links are made at the first call."""
        if self._content and self._content_links is None:
            counts = np.bincount(past.items, minlength=self._setup.n_items)
            self._content_links = link_by_content(self._content, counts)
        state = NextItemState.fit(self._setup, past, self._content, self._content_links)
        if not self._settings.sasrec_epochs:
            return state
        encoder = train_encoder(
            Sequences.from_pairs(past.users, past.items, past.users.max() + 1),
            self._setup.n_items,
            max_length=MOST_STEPS,
            seed=self._seed,
            epochs=self._settings.sasrec_epochs,
            embedding_size=_SASREC_WIDTH,
        )
        return replace(state, encoder=encoder)

    def train(
        self, folds: Folds, is_scored: NDArray[np.bool_], metrics: ListMetrics, length: int
    ) -> NextItemOutcome:
        """Train, choose and test.

        Args:
            folds: The fold of each event.
            is_scored: Marks the events that validation and the test count.
            metrics: Scores lists by the validation metric.
            length: How many items of each tested list are kept.
        """
        sequences = self._sequences
        is_case = sequences.find_cases(self._setup.lists_repeats)
        item_counts = np.bincount(sequences.items, minlength=self._setup.n_items)
        n_folds = int(folds.max())
        for fold in range(n_folds - 1, VALIDATION, -1):
            logger.debug("Next item: fold %d of %d", n_folds - fold, n_folds)
            self._learn_from(self.fit_state(sequences[folds > fold]), is_case & (folds == fold))

        logger.debug("Next item: validation")
        state = self.fit_state(sequences[folds > VALIDATION])
        cases = self._draw_cases(is_scored & (folds == VALIDATION))
        plain = PlainLists(state)
        lists = self._rank(state, cases, metrics.length)
        for name in (*plain.followed_names, *plain.popular_names):
            lists[name] = self._make_plain_lists(plain, name, cases, metrics.length)
        truth = cases.truth(self._setup.n_items)
        compared = {
            name: float(metrics.per_user(items, truth).sum() / max(1, len(cases)))
            for name, items in lists.items()
        }
        ranked_by = max(compared, key=compared.__getitem__)
        served = {
            MODEL_KEY: ranked_by,
            "recent_popularity": max(plain.popular_names, key=compared.__getitem__),
            "followed": max(plain.followed_names, key=compared.__getitem__),
        }
        validation = cases.to_holdout(
            {key: lists[name] for key, name in served.items()}, item_counts
        )

        logger.debug("Next item: test")
        state = self.fit_state(sequences[folds > TEST])
        cases = self._draw_cases(is_scored & (folds == TEST))
        plain = PlainLists(state)
        lists = self._rank(state, cases, length)
        for name in set(served.values()) - lists.keys():
            lists[name] = self._make_plain_lists(plain, name, cases, length)
        test = cases.to_holdout({key: lists[name] for key, name in served.items()}, item_counts)

        del state, plain  # their memory is needed for the last state
        predictor = NextItemPredictor(self.fit_state(sequences), self._fit_ranker(), ranked_by)
        return NextItemOutcome(predictor, validation, test, served, compared)

    def _draw_cases(self, is_case: NDArray[np.bool_]) -> Cases:
        return Cases.draw(self._sequences, is_case, _MOST_CASES, self._generator)

    def _learn_from(self, state: NextItemState, is_case: NDArray[np.bool_]) -> None:
        """Add the examples of one fold to the ranker's data."""
        examples = _Examples(self._generator)
        for prefix, next_item in self._draw_cases(is_case):
            if prefix.visit_length and self._generator.random() < _ANONYMOUS_SHARE:
                prefix = prefix.current_visit()
            candidates = Candidates(state, prefix)
            for row in (candidates.items == next_item).nonzero()[0]:
                examples.add(candidates.items, *candidates.features(), row)
        self._datasets += examples.to_datasets()

    def _rank(self, state: NextItemState, cases: Cases, length: int) -> dict[str, ItemLists]:
        """Return the lists of a ranker of the earlier folds, and of the mix. Then add this fold."""
        ranker = self._fit_ranker()
        by_ranker = np.zeros((len(cases), length), np.int32)
        by_mix = np.zeros_like(by_ranker)
        examples = _Examples(self._generator)
        for case, (prefix, next_item) in enumerate(cases):
            candidates = Candidates(state, prefix)
            items = candidates.items
            if not len(items):
                continue
            names, features = candidates.features()
            scores = ranker.score(names, features, items) if ranker else candidates.mix
            by_ranker[case, : len(items)] = items[np.argsort(-scores, kind="stable")[:length]]
            by_mix[case, : len(items)] = items[:length]
            for row in (items == next_item).nonzero()[0]:
                examples.add(items, names, features, row)
        self._datasets += examples.to_datasets()
        return {RANKER: by_ranker, MIX: by_mix}

    def _make_plain_lists(
        self, plain: PlainLists, name: str, cases: Cases, length: int
    ) -> ItemLists:
        lists = np.zeros((len(cases), length), np.int32)
        for case, (prefix, _) in enumerate(cases):
            items = plain.make(name, prefix, length)
            lists[case, : len(items)] = items
        return lists

    def _fit_ranker(self) -> Ranker | None:
        """Train a new ranker on all folds so far, or return None if they hold no example."""
        if not self._datasets:
            return None
        largest = max(self._datasets, key=lambda dataset: len(dataset.items))
        ranker = init_ranker(largest, self._settings.ranker_units, self._seed)
        if not self._settings.degree_features:
            ranker = ranker.with_features([n for n in ranker.names if n not in _DEGREE_FEATURES])
        n_cases = sum(len(dataset.items) for dataset in self._datasets)
        steps = int(np.clip(math.ceil(_EPOCHS * n_cases / _CASES_PER_STEP), *_STEPS))
        schedule = RankerSchedule(
            users_per_step=min(_CASES_PER_STEP, n_cases),
            learning_rate=_LEARNING_RATE,
            weight_decay=min(_TOTAL_WEIGHT_DECAY / n_cases, _MOST_WEIGHT_DECAY),
        )
        return fit_ranker(ranker, self._datasets, steps, self._seed, schedule)
