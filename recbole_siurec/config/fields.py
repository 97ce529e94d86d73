"""What settings are declared with: kinds of value, and the section that holds them."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from recbole_siurec.errors import InputError, suggestion


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Number = BeforeValidator(_no_truth_value)
Count = Annotated[int, Number, Field(ge=1)]
Whole = Annotated[int, Number, Field(ge=0)]
Seed = Annotated[int, Number, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Number, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Number, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, Number, Field(ge=0, le=1)]
Fraction = Annotated[float, Number, Field(ge=0, lt=1)]
SeveralRows = Annotated[int, Field(ge=2)]
Schema = TypeVar("Schema", bound=BaseModel)


class Section(BaseModel):
    """Settings that belong together."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        defer_build=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
    )

    @classmethod
    def of(cls, values: Any) -> Self:
        """This section's part of flat settings that are already checked, or of a `Config`."""
        return cls.model_construct(**_part_of(cls, values))

    def idle(self) -> dict[str, str]:
        """Reasons, each with the keys that have no effect for it, separated by spaces."""
        return {}


def _part_of(schema: type[BaseModel], values: Any) -> dict[str, Any]:
    return {
        key: values[key] if key in values else None  # noqa: SIM401 (a Config has no get)
        for key, field in schema.model_fields.items()
        if key in values or field.is_required()
    }


def validated(schema: type[Schema], values: Any, origin: str) -> Schema:
    """The schema's part of flat settings or of a `Config`, with its keys checked together."""
    try:
        return schema.model_validate(_part_of(schema, values))
    except ValidationError as error:
        problem = error.errors()[0]
    if not problem["loc"]:
        raise InputError(f"{origin}: {cause_of(problem)}.")
    key, value = problem["loc"][0], problem["input"]
    if value is None:
        raise InputError(f"{key}: {origin} needs a value for it.")
    raise InputError(f"{origin}: {key} cannot be {str(value)[:80]!r}: {cause_of(problem)}.")


def check(schema: type[BaseModel], values: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """`values`, any subset of the schema's keys, converted to their types."""
    return {key: _check_one(schema, key, value, origin) for key, value in values.items()}


def earlier_values(schema: type[BaseModel]) -> dict[str, Any]:
    """What a folder was trained with, for each key that it may be too old to hold."""
    return {
        key: extra["before_it_existed"]
        for key, field in schema.model_fields.items()
        if isinstance(extra := field.json_schema_extra, dict) and "before_it_existed" in extra
    }


def cause_of(problem: Any) -> str:
    """One of pydantic's errors, in words."""
    if problem["type"] in ("dict_type", "model_type"):
        return "expected nested `key: value` pairs, with a space after each colon"
    return problem["msg"].removeprefix("Value error, ").rstrip(".")


@cache
def _adapter(schema: type[BaseModel], key: str) -> TypeAdapter[Any]:
    return TypeAdapter(schema.model_fields[key].rebuild_annotation())


def nested_keys(schema: type[BaseModel], key: str) -> frozenset[str]:
    """The keys of a setting that is a `TypedDict`."""
    annotation = schema.model_fields[key].annotation
    kinds = annotation, *get_args(annotation)
    return frozenset().union(*(getattr(kind, "__optional_keys__", ()) for kind in kinds))


def _check_one(schema: type[BaseModel], key: str, value: Any, origin: str) -> Any:
    if key not in schema.model_fields:
        raise InputError(f"{origin}: unknown key {key}.{suggestion(key, schema.model_fields)}")
    nested = nested_keys(schema, key)
    for inner in value.keys() - nested if nested and isinstance(value, dict) else ():
        raise InputError(f"{origin}: unknown key {key}.{inner}.{suggestion(str(inner), nested)}")
    validators = schema.__pydantic_decorators__.field_validators.values()
    if any(key in validator.info.fields for validator in validators):
        return value  # only `validated` runs those
    try:
        return _adapter(schema, key).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        if nested and problem["loc"]:
            key, value = f"{key}.{problem['loc'][0]}", value[problem["loc"][0]]
        raise InputError(
            f"{origin}: {key} cannot be {str(value)[:80]!r}: {cause_of(problem)}."
        ) from None
