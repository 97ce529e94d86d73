"""The source `item_item`: NormEASE, cut down to each item's largest weights."""

import numpy as np
import scipy.sparse as sp
from typing_extensions import override

from recbole_siurec.data.events import Events
from recbole_siurec.models.auto.sources.base import SourceArrays
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.neighbours import NeighbourSource

_SEARCH_USERS = 2048
# NormEASE's settings where none are searched for. `item_l2` then follows from the data.
_USUAL_SETTINGS = {"user_power": 0.5, "item_dropout": 0.3, "item_power": 0.1, "half_life": 0}


class ItemItemSource(NeighbourSource):
    """NormEASE over the active items. Its settings are searched for unless the split is by date."""

    name = "item_item"
    description = "items that the same people take"
    replaces_ranker = True
    list_position = 20
    turns = 2
    feature_position = 10

    @override
    def tune(self, past: Past, validation: Events) -> bool:
        if past.context.period or past.memory.item_settings:
            return False
        from recbole_siurec.models.auto.inner_models import InnerModel

        config = past.model.config
        settings = {
            "item_trials": past.model.settings.item_trials,
            "search_users": _SEARCH_USERS,
            "metrics": ["NDCG"],
            "topk": config["topk"],
        }
        if "@" in config["valid_metric"]:  # a metric without a cut-off is none of top lists
            settings["valid_metric"] = config["valid_metric"]
        events = past.events[np.isin(past.events.items, past.active_items)]
        inner_model = InnerModel("NormEASE", settings, past, events, validation)
        inner_model.choose_settings()
        past.memory.item_settings = inner_model.training.model.item_settings.to_stored()
        return True

    @override
    def fit(self, past: Past) -> SourceArrays:
        from recbole_siurec.models.normease.solver import EaseSolver, ItemSettings
        from recbole_siurec.models.normease.sparse_solver import compute_sparse_weights

        active = past.active_items
        pairs = past.pairs[:, active]
        pairs = pairs[np.diff(pairs.indptr) > 0]
        solver = EaseSolver(pairs, "dense" if past.context.period else "auto")
        if past.memory.item_settings:
            settings = ItemSettings.from_stored(past.memory.item_settings)
        else:
            item_l2 = solver.typical_l2(_USUAL_SETTINGS["user_power"]) / 2
            settings = ItemSettings(item_l2=item_l2, **_USUAL_SETTINGS)

        model = past.model
        weights = compute_sparse_weights(
            solver, model.kernels, model.place.device, settings, model.settings.item_neighbours
        ).tocoo()
        n_items = past.context.n_items
        cells = active[weights.row], active[weights.col]
        links = sp.coo_array((weights.data, cells), (n_items, n_items)).tocsr()
        return SourceArrays(links={self.name: links})
