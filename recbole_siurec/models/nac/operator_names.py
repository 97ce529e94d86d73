"""NAC's candidates by name. Settings are checked against these, so torch is not imported here."""

from typing import Literal, get_args

# Checkpoints hold indices into this list, so a new name goes at its end.
Operator = Literal["self", "sym", "mean", "spread", "sum", "gcn", "two", "high", "fine"]
OPERATORS: tuple[str, ...] = get_args(Operator)
LIGHTGCN_OPERATOR = "sym"
