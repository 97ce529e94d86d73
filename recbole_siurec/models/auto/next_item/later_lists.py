"""The lists that a stored model of the next item gives for events that came after its run."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from recbole_siurec.arrays.matrices import pair_matrix
from recbole_siurec.data.ordered_events import OrderedEvents
from recbole_siurec.evaluation.holdout_lists import MODEL_KEY, HoldoutLists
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
    cases = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(is_case))[:_MOST_CASES])
    lists = {key: np.zeros((len(cases), length), np.int32) for key in list_names}
    for case, event in enumerate(cases.tolist()):
        prefix = sequences.prefix_of(event)
        prefix = prefix._replace(items=prefix.items * (prefix.items < setup.n_items))
        for key, name in list_names.items():
            if key == MODEL_KEY:
                items = predictor.top(prefix, length)[1]
            else:
                items = predictor.plain_lists.make(name, prefix, length)
            lists[key][case, : len(items)] = items
    counts = np.bincount(sequences.items[~is_scored], minlength=setup.n_items)[: setup.n_items]
    shape = (len(cases), max(setup.n_items, sequences.items.max() + 1))
    return HoldoutLists(
        truth=pair_matrix(np.arange(len(cases)), sequences.items[cases], shape),
        is_new=sequences.steps[cases] == sequences.steps_in_visit[cases],
        lists=lists,
        item_counts=counts,
        case_users=sequences.users[cases],
    )
