"""The source `graph`: SIURec's vectors."""

from typing import Any

from typing_extensions import override

from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.vectors import BriefModelSource

_EPOCHS_BY_DATE = 5
_EPOCHS_WITHOUT_DATES = 10
_BATCHES_AFTER_ALS = 8
_BATCHES_FROM_RANDOM = 20


class GraphSource(BriefModelSource):
    """SIURec, trained for a fixed number of steps, whatever the size of the data."""

    name = "graph"
    description = "SIURec's vectors"
    min_gain = 0.01  # it is the slowest to train
    model_name = "SIURec"

    @override
    def model_settings(self, past: Past) -> dict[str, Any]:
        usual_epochs = _EPOCHS_BY_DATE if past.context.period else _EPOCHS_WITHOUT_DATES
        settings = past.model.settings
        return {
            "epochs": settings.graph_epochs or usual_epochs,
            "start_sweeps": settings.graph_sweeps,
            "max_batches": _BATCHES_AFTER_ALS if settings.graph_sweeps else _BATCHES_FROM_RANDOM,
            "train_batch_size": 128,
            "lr_schedule": "cosine",
            "window_steps": 8,
            "graph_trials": 0,
        }
