"""The lists that a stored model of the next item gives for events that came after its run."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.data.ordered_events import OrderedEvents
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
from recbole_siurec.models.auto.next_item.cases import Cases
from recbole_siurec.models.auto.next_item.predictor import NextItemPredictor

_MOST_CASES = 50_000


def make_later_lists(
    predictor: NextItemPredictor,
    sequences: OrderedEvents,
    is_scored: NDArray[np.bool_],
    list_names: Mapping[str, str],
    length: int,
) -> HoldoutLists:
    """Foretell some events, each from those of its user before it.

    Args:
        predictor: The stored model.
        sequences: The run's events and the later ones. An item that the run lacks has an index
            above those of the run's, and so counts as a miss.
        is_scored: Marks the events to foretell. Of very many, a sample is taken.
        list_names: For each baseline, the name of its plain list.
        length: The length of a list.
    """
    setup = predictor.state.setup
    is_case = is_scored & sequences.find_cases(setup.lists_repeats)
    cases = Cases.draw(sequences, is_case, _MOST_CASES, np.random.default_rng(0))
    lists = {key: np.zeros((len(cases), length), np.int32) for key in list_names}
    for case, (earlier, _) in enumerate(cases):
        prefix = earlier._replace(items=earlier.items * (earlier.items < setup.n_items))
        for key, name in list_names.items():
            if key == MODEL_KEY:
                items = predictor.top(prefix, length)[1]
            else:
                items = predictor.plain_lists.make(name, prefix, length)
            lists[key][case, : len(items)] = items
    counts = np.bincount(sequences.items[~is_scored], minlength=setup.n_items)[: setup.n_items]
    return cases.to_holdout(lists, counts)
