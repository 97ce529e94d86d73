"""What a reader decided, and what it had to repair or drop."""

from dataclasses import dataclass, field


@dataclass
class ReadReport:
    """The sentences that readers collect for the user while they work.

    Attributes:
        decisions: Routine choices, such as the separator or the line of the header.
        warnings: Repairs, dropped rows, and guesses that the user should check.
    """

    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
