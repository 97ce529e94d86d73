"""The source `als`: iALS's vectors."""

from typing import Any

from typing_extensions import override

from recbole_siurec.models.auto.context import LogTraits
from recbole_siurec.models.auto.sources.inputs import Past
from recbole_siurec.models.auto.sources.vectors import BriefModelSource


class AlsSource(BriefModelSource):
    """Implicit alternating least squares, with a few sweeps."""

    name = "als"
    description = "iALS's vectors"
    model_name = "iALS"

    @override
    def is_default(self, log: LogTraits) -> bool:
        return not log.is_split_by_date

    @override
    def model_settings(self, past: Past) -> dict[str, Any]:
        return {"embedding_size": 64, "unobserved_weight": 0.3, "sweeps": 5}
