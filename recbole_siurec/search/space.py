"""Search spaces in RecBole's `hyper.test` format. Nothing is evaluated."""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.hints import hint
from recbole_siurec.config.schema import CommonSettings, MetricSettings
from recbole_siurec.config.settings import Settings
from recbole_siurec.config.text import parse_value
from recbole_siurec.errors import InputError, suggestion

logger = logging.getLogger(__name__)
_ARGUMENTS = {
    "choice": "[a, b, ...]",
    "uniform": "low,high",
    "loguniform": "low,high",
    "quniform": "low,high,step",
}
_FIXED = {*DataSettings.model_fields, *MetricSettings.model_fields, "refit"}
_LARGEST_LOGARITHM = 20  # no setting is searched up to half a billion
_SMALLEST_LOGARITHM = 0.1  # of positive ones: a range that starts at about 1 is written with 0
_LONGEST_RANGE = 1000
_EDGE = 0.05  # of a continuous range
MAX_GRID_POINTS = 1_000_000


@dataclass(frozen=True)
class Dimension:
    key: str
    kind: str
    arguments: list[Any]
    origin: str  # file and line
    whole: bool = False

    def value(self, drawn: Any) -> Any:
        """The setting's value for what Hyperopt drew: a choice's number, or a float."""
        if self.kind == "choice":
            return self.arguments[int(drawn)]
        return round(drawn) if self.whole else float(f"{drawn:.12g}")

    def drawn(self, value: Any) -> Any:
        return self.arguments.index(value) if self.kind == "choice" else float(value)

    def points(self) -> list[Any]:
        if self.kind == "choice":
            return self.arguments
        if self.kind != "quniform":
            raise InputError(
                f"{self.origin}: {self.kind} has no finite set of points. Use choice or quniform, "
                "or --algo=random or --algo=bayes."
            )
        low, high, step = self.arguments
        multiples = range(round(low / step), round(high / step) + 1)
        if multiples.stop - multiples.start > MAX_GRID_POINTS:
            raise InputError(
                f"{self.origin}: more than {MAX_GRID_POINTS:,} points. Use --algo=bayes."
            )
        return list(dict.fromkeys(self.value(multiple * step) for multiple in multiples))

    def extremes(self) -> list[Any]:
        """Every choice, or both ends of a range."""
        if self.kind == "choice":
            return self.arguments
        low, high = self.arguments[:2]
        if self.kind == "quniform":
            low, high = (round(end / self.arguments[2]) * self.arguments[2] for end in (low, high))
        return [self.value(math.exp(x) if self.kind == "loguniform" else x) for x in (low, high)]

    def nearest(self, value: Any) -> Any:
        """The value of this dimension that is most like `value`; a LookupError if none is."""
        if self.kind == "choice" and value in self.arguments:
            return self.arguments[self.arguments.index(value)]
        if not _are_numbers([value, *self.arguments]):
            raise LookupError(value)
        if self.kind == "choice":
            return min(self.arguments, key=lambda x: abs(x - value) / (abs(x) + abs(value)))
        if self.kind == "quniform":
            value = round(value / self.arguments[2]) * self.arguments[2]
        low, high = self.extremes()
        return self.value(min(max(value, low), high))

    def is_at_edge(self, value: Any, settings: Settings) -> bool:
        """Whether it is the least or the greatest number, and the setting could go further."""
        if not _are_numbers(ends := self.extremes()) or len(ends) < 2:
            return False
        scale = math.log if self.kind == "loguniform" else float
        low, high = scale(min(ends)), scale(max(ends))
        margin = _EDGE * (high - low) * (self.kind in ("uniform", "loguniform"))
        if not value or low + margin < scale(value) < high - margin:
            return False
        end, sign = (max(ends), 1) if scale(value) >= high - margin else (min(ends), -1)
        try:
            beyond = end + sign * (1 if self.whole else abs(end) / 100)
            settings.updated({self.key: beyond}, self.origin)
        except InputError:
            return False
        return bool(end)

    def expression(self) -> Any:
        from hyperopt import hp

        return getattr(hp, self.kind)(
            self.key, *([self.arguments] if self.kind == "choice" else self.arguments)
        )


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def parse_space(text: str, source: str, as_recbole: bool = False) -> list[Dimension]:
    """RecBole lets a key's last line count, and leaves texts to its `Config`."""
    space: dict[str, Dimension] = {}
    for number, raw in enumerate(text.split("\n"), 1):
        line, origin = (
            re.sub(r"""(^|\s)#[^'"]*$|^\s*#.*""", "", raw).strip(),
            f"{source}, line {number}",
        )
        if not line:
            continue
        key, kind, rest = [*line.split(maxsplit=2), "", ""][:3]
        if kind not in _ARGUMENTS:
            raise InputError(
                f"{origin}: expected `key kind values`, where kind is one of "
                f"{', '.join(_ARGUMENTS)}."
                f"{suggestion(kind, _ARGUMENTS)}"
            )
        if key in space and not as_recbole:
            raise InputError(f"{origin}: {key} is searched twice.")
        space[key] = Dimension(key, kind, _arguments(kind, rest, origin, as_recbole), origin)
    if not space:
        raise InputError(f"{source}: there is nothing to search.")
    return list(space.values())


def _arguments(kind: str, text: str, origin: str, as_recbole: bool) -> list[Any]:
    counted = re.fullmatch(r"(?:list\()?range\((-?\d+(?:,-?\d+){0,2})\)\)?", text.replace(" ", ""))
    if counted and as_recbole and kind == "choice":
        bounds = [int(bound) for bound in counted[1].split(",")]
        if bounds[2:] == [0] or len(range(*bounds)[: _LONGEST_RANGE + 1]) > _LONGEST_RANGE:
            raise InputError(
                f"{origin}: a range takes a step, and at most {_LONGEST_RANGE} values."
            )
        return list(range(*bounds)) or _arguments(kind, "[]", origin, as_recbole)
    values = parse_value(re.sub(r"^\((.*)\)$", r"[\1]", text))
    malformed = InputError(f"{origin}: {kind} takes {_ARGUMENTS[kind]}, not {text[:60]!r}.")
    if not isinstance(values, list) or not values:
        raise malformed
    if kind == "choice":
        # RecBole's files write a list value as a quoted text: choice ['[64,64]', '[128]'].
        if not as_recbole:
            values = [parse_value(value) if isinstance(value, str) else value for value in values]
        return [value for place, value in enumerate(values) if value not in values[:place]]
    numbers = all(isinstance(value, int | float) and math.isfinite(value) for value in values)
    if not numbers or len(values) != _ARGUMENTS[kind].count(",") + 1:
        raise malformed
    if values[0] >= values[1] or (kind == "quniform" and values[2] <= 0):
        raise InputError(f"{origin}: low must be below high, and a step above zero.")
    if kind == "loguniform":
        _check_logarithms(values[0], values[1], origin)
    return values


def _check_logarithms(low: float, high: float, origin: str) -> None:
    """Refuse bounds of `loguniform` that were plainly meant as values, such as 1e-4,1e-2."""
    rule = f"{origin}: loguniform's bounds are natural logarithms"
    if low <= 0:
        if high > _LARGEST_LOGARITHM:
            raise InputError(f"{rule}, and e^{high:g} is too large.")
        return
    advice = f"For {low:g} to {high:g}, write {math.log(low):.3f},{math.log(high):.3f}."
    if high > _LARGEST_LOGARITHM:
        raise InputError(f"{rule}, and e^{high:g} is too large. {advice}")
    message = f"{rule}, so this samples from {math.exp(low):.6g} to {math.exp(high):.6g}. {advice}"
    if low <= _SMALLEST_LOGARITHM or high <= 1:
        raise InputError(message)
    logger.warning("%s", message)  # 2,7 may well mean 7 to 1,100


def fit_space(space: Sequence[Dimension], settings: Settings) -> list[Dimension]:
    """Check the keys against a model's settings, and mark those that take whole numbers."""
    fields = CommonSettings.model_fields | settings.model.schema.model_fields
    fitted = []
    for dimension in space:
        key, *inner = settings.model.aliases.get(dimension.key, dimension.key).split(".")
        if key not in settings.known_keys():
            raise InputError(
                f"{dimension.origin}: {key} is not a setting of {settings.model.label}."
                f"{hint(key, settings.known_keys())}"
            )
        if key in _FIXED:
            raise InputError(
                f"{dimension.origin}: {key} cannot be searched, as all trials share one split and "
                "one measure."
            )
        current = settings.values.get(key)
        whole = isinstance((current or {}).get(inner[0]) if inner else current, int)
        if key in fields and not inner:
            whole = "float" not in (declared := str(fields[key].annotation)) and "int" in declared
        fitted.append(replace(dimension, whole=whole))
    return fitted
