"""Which column numbers the events of each user or session in their order."""

from recbole_siurec.data.roles.evidence import free_columns
from recbole_siurec.io.cell_types import NUMERIC, infer_cell_type
from recbole_siurec.io.column_names import Role, rank_columns
from recbole_siurec.io.table import Table


def find_position(table: Table) -> int | None:
    """Return the index of the `table`'s free column of numbers that is named like a position."""
    ranks = rank_columns(table.names, Role("position")) if table.named else {}
    candidates = [
        index
        for index in free_columns(table)
        if index in ranks and infer_cell_type(table.sample(index)) in NUMERIC
    ]
    return min(candidates, key=ranks.__getitem__, default=None)
