"""The user table as requests use it: its labels, and the users who are in it alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recbole_siurec.data.users.labels import AttributeLabels, Attributes
from recbole_siurec.inference.runs.id_map import IdMap


@dataclass(frozen=True)
class UserIndex:
    """What a run knows of its user table, beside the attributes of the users with events.

    Attributes:
        labels: The table's columns and labels.
        newcomers: The ids of the users who have a row, but no event.
        newcomer_attributes: Their attributes, with an empty row for the padding.
    """

    labels: AttributeLabels
    newcomers: IdMap
    newcomer_attributes: Attributes

    def to_stored(self) -> dict[str, Any]:
        """Return the values under the keys that run folders hold. Those keys never change."""
        return {
            "labels": self.labels.to_stored(),
            "newcomers": self.newcomers.to_stored(),
            "attributes": self.newcomer_attributes,
        }

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "UserIndex":
        """Return the object whose `to_stored` gave `stored`."""
        return cls(
            labels=AttributeLabels.from_stored(stored["labels"]),
            newcomers=IdMap.from_stored(stored["newcomers"]),
            newcomer_attributes=stored["attributes"],
        )
