"""Search spaces, and their files in RecBole's `hyper.test` format.

Each line of such a file reads `key distribution values`. Unlike in RecBole, nothing in it is
evaluated as Python.
"""

import logging
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.hints import suggest_key
from recbole_siurec.config.schema import CommonSettings, MetricSettings
from recbole_siurec.config.settings import Settings
from recbole_siurec.config.text import parse_value, read_small_text
from recbole_siurec.errors import InputError, suggestion

if TYPE_CHECKING:
    from hyperopt.pyll import Apply

logger = logging.getLogger(__name__)

MAX_GRID_POINTS = 1_000_000

# Hyperopt's distributions, each with the way in which its values are written.
_DISTRIBUTIONS = {
    "choice": "[a, b, ...]",
    "uniform": "low,high",
    "loguniform": "low,high",
    "quniform": "low,high,step",
}
_UNSEARCHABLE_KEYS = {*DataSettings.model_fields, *MetricSettings.model_fields, "refit"}
_MAX_LOGARITHM = 20  # no setting is searched up to half a billion
_MIN_POSITIVE_LOGARITHM = 0.1  # a range that starts at about 1 would be written with 0
_MAX_RANGE_LENGTH = 1000
_EDGE_SHARE = 0.05  # this much of each end of a continuous range counts as its edge
_STEP_BEYOND_EDGE = 0.01  # as a share of the end's value
_SHOWN_CHARACTERS = 60
# A whole line, or the end of one, unless a quote follows: then the # may be part of a value.
_COMMENT = re.compile(r"""(^|\s)#[^'"]*$|^\s*#.*""")
_PYTHON_RANGE = re.compile(r"(?:list\()?range\((-?\d+(?:,-?\d+){0,2})\)\)?")


@dataclass(frozen=True)
class Dimension:
    """One setting that is searched, and the values that it may take.

    Attributes:
        key: The setting's name.
        distribution: The distribution: `choice`, `uniform`, `loguniform` or `quniform`.
        arguments: The values of a choice. Otherwise the low and the high end, and for `quniform`
            the step. The ends of `loguniform` are natural logarithms.
        origin: Where it was written, such as a file and a line, for messages.
        is_integer: Whether the setting takes only whole numbers.
    """

    key: str
    distribution: str
    arguments: list[Any]
    origin: str
    is_integer: bool = False

    @property
    def is_choice(self) -> bool:
        """Whether its values are listed one by one."""
        return self.distribution == "choice"

    @property
    def is_discrete(self) -> bool:
        """Whether it has a finite set of values."""
        return self.distribution in ("choice", "quniform")

    def decode(self, draw: float) -> Any:
        """Return the setting's value for Hyperopt's `draw`, which for a choice is an index."""
        if self.is_choice:
            return self.arguments[int(draw)]
        if self.is_integer:
            return round(draw)
        return float(f"{draw:.12g}")  # so that three steps of 0.1 are 0.3

    def encode(self, value: Any) -> float:
        """Return the draw that `decode` turns into `value`."""
        return self.arguments.index(value) if self.is_choice else float(value)

    def points(self) -> list[Any]:
        """Return all its values, for an exhaustive search.

        Raises:
            InputError: It is continuous, or has too many values.
        """
        if self.is_choice:
            return self.arguments
        if not self.is_discrete:
            raise InputError(
                f"{self.origin}: {self.distribution} has no finite set of points. Use choice or "
                "quniform, or --algo=random or --algo=bayes."
            )
        low, high, step = self.arguments
        first = round(low / step)
        last = round(high / step)
        if last - first + 1 > MAX_GRID_POINTS:
            raise InputError(
                f"{self.origin}: more than {MAX_GRID_POINTS:,} points. Use --algo=bayes."
            )
        values = (self.decode(multiple * step) for multiple in range(first, last + 1))
        return list(dict.fromkeys(values))

    def extremes(self) -> list[Any]:
        """Return every value of a choice, or the lowest and the highest value of a range."""
        if self.is_choice:
            return self.arguments
        ends = self.arguments[:2]
        if self.distribution == "quniform":
            ends = [self._round_to_step(end) for end in ends]
        elif self.distribution == "loguniform":
            ends = [math.exp(end) for end in ends]
        return [self.decode(end) for end in ends]

    def nearest(self, value: Any) -> Any:
        """Return the value of this dimension that is most like `value`.

        Raises:
            LookupError: `value` is not among the choices, and there are no numbers to compare.
        """
        if self.is_choice and value in self.arguments:
            # The choice's spelling counts: 1 equals 1.0, but is stored otherwise.
            return self.arguments[self.arguments.index(value)]
        if not are_numbers([value, *self.arguments]):
            raise LookupError(value)
        if self.is_choice:
            return min(self.arguments, key=lambda choice: _relative_distance(choice, value))
        if self.distribution == "quniform":
            value = self._round_to_step(value)
        low, high = self.extremes()
        return self.decode(min(max(value, low), high))

    def is_at_edge(self, value: Any, settings: Settings) -> bool:
        """Return whether a wider range might hold a better value than this one.

        Args:
            value: One of this dimension's values, such as the winner's.
            settings: The model's settings, which tell whether a value beyond the end is allowed.

        Returns:
            Whether `value` is at an end of a range of numbers, and the setting could go further.
            0 is never an edge, since it usually means "off".
        """
        extremes = self.extremes()
        if not are_numbers(extremes) or len(extremes) < 2 or not value:
            return False
        scale = math.log if self.distribution == "loguniform" else float
        low = scale(min(extremes))
        high = scale(max(extremes))
        margin = 0 if self.is_discrete else _EDGE_SHARE * (high - low)
        if scale(value) >= high - margin:
            return self._can_go_beyond(max(extremes), 1, settings)
        if scale(value) <= low + margin:
            return self._can_go_beyond(min(extremes), -1, settings)
        return False

    def to_hyperopt(self) -> "Apply":
        """Return this dimension in Hyperopt's form."""
        from hyperopt import hp

        if self.is_choice:
            return hp.choice(self.key, self.arguments)
        return getattr(hp, self.distribution)(self.key, *self.arguments)

    def to_stored(self) -> list[Any]:
        """Return the key, the distribution and its values, as manifests and results hold them."""
        return [self.key, self.distribution, self.arguments]

    @classmethod
    def from_stored(cls, stored: Sequence[Any], origin: str) -> "Dimension":
        """Return the dimension whose `to_stored` gave `stored`, which was read from `origin`."""
        key, distribution, arguments = stored
        return cls(key, distribution, arguments, origin)

    def _round_to_step(self, value: float) -> float:
        step = self.arguments[2]
        return round(value / step) * step

    def _can_go_beyond(self, end: float, direction: int, settings: Settings) -> bool:
        if not end:
            return False
        step = 1 if self.is_integer else _STEP_BEYOND_EDGE * abs(end)
        try:
            settings.with_layer({self.key: end + direction * step}, self.origin)
        except InputError:
            return False
        return True


def are_numbers(values: Sequence[object]) -> bool:
    """Return whether all `values` are integers or floats. `True` and `False` are neither."""
    return all(type(value) in (int, float) for value in values)


def _relative_distance(first: float, second: float) -> float:
    return abs(first - second) / (abs(first) + abs(second))


def read_space(path: Path) -> list[Dimension]:
    """Return the dimensions in the search file at `path`, as `parse_space` reads them."""
    return parse_space(read_small_text(path), str(path))


def default_space(settings: Settings) -> list[Dimension]:
    """Return the space that the model of `settings` declares, which is empty if it has none.

    This may import the model, and so torch.
    """
    text = settings.model.search_space()
    return parse_space(text, f"{settings.model.name}'s search space") if text else []


def parse_space(text: str, source: str, as_recbole: bool = False) -> list[Dimension]:
    """Read a search space.

    Args:
        text: Lines in the format of `hyper.test`.
        source: Where the text is from, for messages.
        as_recbole: Whether to follow RecBole's `HyperTuning`: the last line of a repeated key
            counts, a choice may be written as `range(...)`, and quoted values stay text, which
            RecBole's `Config` reads later.

    Returns:
        The dimensions, in the order of the lines. Pass them to `adapt_space` before a search.

    Raises:
        InputError: A line is malformed, or there is none.
    """
    space: dict[str, Dimension] = {}
    for line_number, raw_line in enumerate(text.split("\n"), 1):
        line = _COMMENT.sub("", raw_line).strip()
        if not line:
            continue
        origin = f"{source}, line {line_number}"
        key, distribution, values_text = _split_line(line, origin)
        if key in space and not as_recbole:
            raise InputError(f"{origin}: {key} is searched twice.")
        if distribution == "choice":
            arguments = _parse_choices(values_text, origin, as_recbole)
        else:
            arguments = _parse_bounds(distribution, values_text, origin)
        space[key] = Dimension(key, distribution, arguments, origin)
    if not space:
        raise InputError(f"{source}: there is nothing to search.")
    return list(space.values())


def _split_line(line: str, origin: str) -> tuple[str, str, str]:
    """Return a line's key, its distribution, and the text of its values."""
    words = line.split(maxsplit=2)
    distribution = words[1] if len(words) > 1 else ""
    if distribution not in _DISTRIBUTIONS:
        raise InputError(
            f"{origin}: expected `key kind values`, where kind is one of "
            f"{', '.join(_DISTRIBUTIONS)}.{suggestion(distribution, _DISTRIBUTIONS)}"
        )
    values_text = words[2] if len(words) > 2 else ""
    return words[0], distribution, values_text


def _malformed(distribution: str, text: str, origin: str) -> InputError:
    expected = _DISTRIBUTIONS[distribution]
    return InputError(
        f"{origin}: {distribution} takes {expected}, not {text[:_SHOWN_CHARACTERS]!r}."
    )


def _parse_list(distribution: str, text: str, origin: str) -> list[Any]:
    """Return the values that are written between brackets, between parentheses, or bare."""
    values = parse_value(re.sub(r"^\((.*)\)$", r"[\1]", text))
    if not isinstance(values, list) or not values:
        raise _malformed(distribution, text, origin)
    return values


def _parse_choices(text: str, origin: str, as_recbole: bool) -> list[Any]:
    python_range = _PYTHON_RANGE.fullmatch(text.replace(" ", ""))
    if python_range and as_recbole:
        return _expand_range([int(bound) for bound in python_range[1].split(",")], origin)
    choices = []
    for value in _parse_list("choice", text, origin):
        # RecBole's files write a list value as a quoted text: choice ['[64,64]', '[128]'].
        choice = parse_value(value) if isinstance(value, str) and not as_recbole else value
        if choice not in choices:
            choices.append(choice)
    return choices


def _expand_range(bounds: list[int], origin: str) -> list[int]:
    has_zero_step = bounds[2:] == [0]
    # The slice comes first, since `len` overflows for an absurd range.
    if has_zero_step or len(range(*bounds)[: _MAX_RANGE_LENGTH + 1]) > _MAX_RANGE_LENGTH:
        raise InputError(f"{origin}: a range takes a step, and at most {_MAX_RANGE_LENGTH} values.")
    values = list(range(*bounds))
    if not values:
        raise _malformed("choice", "[]", origin)
    return values


def _parse_bounds(distribution: str, text: str, origin: str) -> list[float]:
    bounds = _parse_list(distribution, text, origin)
    has_step = distribution == "quniform"
    are_finite = all(isinstance(bound, int | float) and math.isfinite(bound) for bound in bounds)
    if not are_finite or len(bounds) != (3 if has_step else 2):
        raise _malformed(distribution, text, origin)
    low, high = bounds[:2]
    if low >= high or (has_step and bounds[2] <= 0):
        raise InputError(f"{origin}: low must be below high, and a step above zero.")
    if distribution == "loguniform":
        _check_logarithms(low, high, origin)
    return bounds


def _check_logarithms(low: float, high: float, origin: str) -> None:
    """Refuse bounds of `loguniform` that were plainly meant as values, such as 1e-4,1e-2."""
    rule = f"{origin}: loguniform's bounds are natural logarithms"
    if low <= 0:
        if high > _MAX_LOGARITHM:
            raise InputError(f"{rule}, and e^{high:g} is too large.")
        return
    advice = f"For {low:g} to {high:g}, write {math.log(low):.3f},{math.log(high):.3f}."
    if high > _MAX_LOGARITHM:
        raise InputError(f"{rule}, and e^{high:g} is too large. {advice}")
    message = f"{rule}, so this samples from {math.exp(low):.6g} to {math.exp(high):.6g}. {advice}"
    if low <= _MIN_POSITIVE_LOGARITHM or high <= 1:
        raise InputError(message)
    logger.warning("%s", message)  # only a warning, since 2,7 may well mean 7 to 1,100


def adapt_space(space: Sequence[Dimension], settings: Settings) -> list[Dimension]:
    """Check a space against a model.

    Args:
        space: The dimensions as they were read.
        settings: The model's settings.

    Returns:
        The dimensions, each with `is_integer` set by the type of its setting.

    Raises:
        InputError: A key is no setting of the model, or would change the data or the metrics.
    """
    fitted_space = []
    for dimension in space:
        key, *nested_keys = settings.model.aliases.get(dimension.key, dimension.key).split(".")
        if not settings.accepts(key):
            raise InputError(
                f"{dimension.origin}: {key} is not a setting of {settings.model.label}."
                f"{suggest_key(key, settings.known_keys())}"
            )
        if key in _UNSEARCHABLE_KEYS:
            raise InputError(
                f"{dimension.origin}: {key} cannot be searched, as all trials share one split and "
                "one measure."
            )
        is_integer = _takes_integers(key, nested_keys, settings)
        fitted_space.append(replace(dimension, is_integer=is_integer))
    return fitted_space


def _takes_integers(key: str, nested_keys: list[str], settings: Settings) -> bool:
    """Go by the setting's declared type or, where it has none, by its current value."""
    value = settings.values.get(key)
    if nested_keys:
        return isinstance((value or {}).get(nested_keys[0]), int)
    fields = CommonSettings.model_fields | settings.model.schema.model_fields
    if key not in fields:
        return isinstance(value, int)
    declared_type = str(fields[key].annotation)
    return "int" in declared_type and "float" not in declared_type
