"""What settings are declared with: types of value, the `Section` that holds them, and checks."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Protocol, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from recbole_siurec.errors import InputError, suggestion

_LONGEST_SHOWN_VALUE = 80  # characters


def _refuse_booleans(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def as_list(value: Any) -> Any:
    """Return a text with commas, or a single number, as a list, and any other `value` as it is."""
    if isinstance(value, str):
        return [element.strip() for element in value.split(",")]
    if isinstance(value, int | float):
        return [value]
    return value


def to_lower_case(value: Any) -> Any:
    """Return a text in lower case, and any other `value` as it is."""
    return value.lower() if isinstance(value, str) else value


# Without this, pydantic would take `true` for 1.
Number = BeforeValidator(_refuse_booleans)
Count = Annotated[int, Number, Field(ge=1)]
Whole = Annotated[int, Number, Field(ge=0)]
Seed = Annotated[int, Number, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Number, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Number, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Number, Field(ge=0, le=1)]
Fraction = Annotated[float, Number, Field(ge=0, lt=1)]
SeveralRows = Annotated[int, Field(ge=2)]
Schema = TypeVar("Schema", bound=BaseModel)


class FlatValues(Protocol):
    """Settings by key: a dictionary, or RecBole's `Config`, which has no `get`."""

    def __contains__(self, key: str, /) -> bool: ...

    def __getitem__(self, key: str, /) -> Any: ...


class Section(BaseModel):
    """Settings that belong together, each a field with its type, range and description.

    A field that was added after runs were first stored says with which value those runs were
    trained: `Field(json_schema_extra={"before_it_existed": value})`.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
    )

    @classmethod
    def from_values(cls, values: FlatValues) -> Self:
        """Return this section of `values`, which must have been checked already."""
        return cls.model_construct(**_select_fields(cls, values))

    def idle(self) -> dict[str, str]:
        """Return the keys that the other settings leave without effect.

        Returns:
            A dictionary from each reason to its keys, which are separated by spaces.
        """
        return {}


def _select_fields(schema: type[BaseModel], values: FlatValues) -> dict[str, Any]:
    """Return the values of the schema's keys. A required key that is absent gets `None`."""
    selected = {}
    for key, field in schema.model_fields.items():
        if key in values:
            selected[key] = values[key]
        elif field.is_required():
            selected[key] = None
    return selected


def validate_section(schema: type[Schema], values: FlatValues, origin: str) -> Schema:
    """Return a section of the settings, with its keys checked together.

    Args:
        schema: The section's class.
        values: All settings. Those that the section lacks are ignored.
        origin: What an error names as the owner of the settings, such as the model.

    Raises:
        InputError: A value is missing or wrong, or two values conflict.
    """
    try:
        return schema.model_validate(_select_fields(schema, values))
    except ValidationError as error:
        problem = error.errors()[0]
    if not problem["loc"]:
        raise InputError(f"{origin}: {describe_problem(problem)}.")
    key = str(problem["loc"][0])
    if problem["input"] is None:
        raise InputError(f"{key}: {origin} needs a value for it.")
    raise _wrong_value_error(origin, key, problem["input"], problem)


def check_values(schema: type[BaseModel], values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Check some of a section's keys, each on its own, and return their converted values.

    Args:
        schema: The section's class.
        values: Any subset of its keys.
        origin: What an error names as the source of the values, such as a file.

    Raises:
        InputError: A key is unknown, or its value is wrong.
    """
    return {key: _check_value(schema, key, value, origin) for key, value in values.items()}


def values_before_keys_existed(schema: type[BaseModel]) -> dict[str, Any]:
    """Return what a stored run was trained with, for each key of `schema` that it may predate."""
    values = {}
    for key, field in schema.model_fields.items():
        extra = field.json_schema_extra
        if isinstance(extra, dict) and "before_it_existed" in extra:
            values[key] = extra["before_it_existed"]
    return values


def describe_problem(problem: ErrorDetails) -> str:
    """Return `problem`, one of pydantic's errors, as a phrase without a full stop."""
    if problem["type"] in ("dict_type", "model_type"):
        return "expected nested `key: value` pairs, with a space after each colon"
    return problem["msg"].removeprefix("Value error, ").rstrip(".")


def nested_keys(schema: type[BaseModel], key: str) -> frozenset[str]:
    """Return the inner keys of the setting `key` of `schema`. Only a `TypedDict` has any."""
    annotation = schema.model_fields[key].annotation
    keys: set[str] = set()
    for member in (annotation, *get_args(annotation)):
        keys.update(getattr(member, "__optional_keys__", ()))
    return frozenset(keys)


@cache
def _field_adapter(schema: type[BaseModel], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(schema.model_fields[key].rebuild_annotation())


def _check_value(schema: type[BaseModel], key: str, value: object, origin: str) -> object:
    if key not in schema.model_fields:
        raise InputError(f"{origin}: unknown key {key}.{suggestion(key, schema.model_fields)}")
    inner_keys = nested_keys(schema, key)
    if inner_keys and isinstance(value, dict):
        for inner_key in value:
            if inner_key not in inner_keys:
                advice = suggestion(str(inner_key), inner_keys)
                raise InputError(f"{origin}: unknown key {key}.{inner_key}.{advice}")
    try:
        return _field_adapter(schema, key).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
    if not _class_refuses(schema, key, value):
        return value  # one of the class's validators converts it, once `validate_section` runs them
    if inner_keys and problem["loc"] and isinstance(value, dict):
        inner_key = problem["loc"][0]
        raise _wrong_value_error(origin, f"{key}.{inner_key}", value[inner_key], problem)
    raise _wrong_value_error(origin, key, value, problem)


def _class_refuses(schema: type[BaseModel], key: str, value: object) -> bool:
    """Return whether the value is wrong for its field also under the class's own validators."""
    try:
        schema.model_validate({key: value})
    except ValidationError as error:
        return any(problem["loc"][:1] == (key,) for problem in error.errors())
    except (LookupError, TypeError):  # a validator needs the other keys, and cannot judge yet
        return False
    return False


def _wrong_value_error(origin: str, key: str, value: object, problem: ErrorDetails) -> InputError:
    shown = str(value)[:_LONGEST_SHOWN_VALUE]
    return InputError(f"{origin}: {key} cannot be {shown!r}: {describe_problem(problem)}.")
