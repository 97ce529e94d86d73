"""The source `graph`: SIURec's vectors."""

from typing import Any

from typing_extensions import override

from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.vectors import BriefModelSource

_EPOCHS_BY_DATE = 5
_EPOCHS_WITHOUT_DATES = 10


class GraphSource(BriefModelSource):
    """SIURec from its start by ALS, trained for a fixed number of steps, whatever the size of the data."""

    name = "graph"
    description = "SIURec's vectors"
    min_gain = 0.01  # it is the slowest to train
    model_name = "SIURec"

    @override
    def model_settings(self, past: Past) -> dict[str, Any]:
        usual_epochs = _EPOCHS_BY_DATE if past.context.period else _EPOCHS_WITHOUT_DATES
        return {
            "epochs": past.model.settings.graph_epochs or usual_epochs,
            "max_batches": 8,
            "train_batch_size": 128,
            "lr_schedule": "cosine",
            "window_steps": 8,
            "graph_trials": 0,
        }
