"""What a reader decided, and what it had to repair or drop."""

from dataclasses import dataclass, field


@dataclass
class Report:
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
