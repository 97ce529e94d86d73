"""The source `softmax`: BSL's vectors."""

from typing import Any

from typing_extensions import override

from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.vectors import BriefModelSource


class SoftmaxSource(BriefModelSource):
    """BSL, trained for a fixed number of steps, whatever the size of the data."""

    name = "softmax"
    description = "BSL's vectors"
    model_name = "BSL"

    @override
    def is_default(self, log: LogTraits) -> bool:
        return not log.is_split_by_date

    @override
    def model_settings(self, past: Past) -> dict[str, Any]:
        return {
            "epochs": 8,
            "max_batches": 30,
            "train_batch_size": 128,
            "lr_schedule": "cosine",
            "learning_rate": 0.03,
            "contrast_rows": 1024,
            "sampled_negatives": 0,
            "cosine_scores": False,
            "n_layers": 1,
            "enable_amp": True,
        }
