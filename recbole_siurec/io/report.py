"""What a reader decided, and what it had to repair or drop."""

import logging
from dataclasses import dataclass, field

logger = logging.getLogger(__name__)


@dataclass
class ReadReport:
    """The sentences that readers collect for the user while they work.

    Attributes:
        decisions: Routine choices, such as the separator or the line of the header.
        notices: Choices that change what the lists or the figures mean, such as allowing repeats.
        warnings: Repairs, dropped rows, and guesses that the user should check.
    """

    decisions: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add_choices_of(self, other: "ReadReport") -> None:
        """Take over the decisions and notices of the `other` report, but not its warnings."""
        self.decisions += other.decisions
        self.notices += other.notices

    def log_choices(self) -> None:
        """Log the notices, and the decisions at the level that only `--verbose` shows."""
        for decision in self.decisions:
            logger.debug(decision)
        for notice in self.notices:
            logger.info(notice)
