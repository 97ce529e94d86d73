"""What a study file may hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from recbole_siurec.config.fields import Count, Schema, Section, Whole, as_list, cause_of, lower
from recbole_siurec.config.schema import metric_at_cutoff
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError, suggestion

Entries = dict[str, dict[str, Any] | None]
Listed = BeforeValidator(lambda value: [value] if isinstance(value, str | os.PathLike) else value)
Column = Annotated[str, AfterValidator(metric_at_cutoff), AfterValidator(str.lower)]


class Tuning(Section):
    max_evals: Count = 20
    algo: Annotated[Literal["bayes", "random"], BeforeValidator(lower)] = "bayes"
    prune_after: Whole = 0


class Sweep(Section):
    values: Annotated[list[Any], Field(min_length=1)]
    model: Annotated[list[str], Listed] = []  # labels; none means every model that has the key
    seeds: Count | None = None


class Entry(Section):
    """The keys of a model's entry that are not its settings."""

    model: Any
    seeds: Count | None = None  # a model that draws nothing needs only one
    config_files: Annotated[list[Path], Listed] = []
    tune: bool = True
    space: str | dict[str, Any] | None = None
    params_file: Path | None = None
    datasets: Entries = {}


class DatasetEntry(Section):
    """Likewise for a data set."""

    dataset: Any
    seeds: Count | None = None
    config_files: Annotated[list[Path], Listed] = []


class StudyFile(Section):
    dataset: str | None = None
    datasets: Annotated[list[str] | Entries, Listed] = []
    recipe: str | None = None
    seeds: Count = 1
    settings: dict[str, Any] = {}
    models: Entries | list[str] = []
    reference: str | None = None
    columns: Annotated[list[Column], BeforeValidator(as_list)] = []
    tune: dict[str, Any] | bool | None = None
    sweeps: dict[str, dict[str, Any] | list[Any]] = {}


def parsed(schema: type[Schema], values: Mapping[str, Any], origin: str) -> Schema:
    for key in values.keys() - schema.model_fields:
        raise InputError(f"{origin}: unknown key {key}.{suggestion(str(key), schema.model_fields)}")
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    if (key := str(problem["loc"][0])) not in values:
        raise InputError(f"{origin}: {key} is missing.")
    raise InputError(f"{origin}: {key} cannot be {str(values[key])[:80]!r}: {cause_of(problem)}.")


def parted(
    schema: type[Schema], entry: Mapping[str, Any], origin: str
) -> tuple[Schema, dict[str, Any]]:
    """An entry's own keys, and the rest, which are settings."""
    own = {key: value for key, value in entry.items() if key in schema.model_fields}
    return parsed(schema, own, origin), {key: entry[key] for key in entry if key not in own}


def read_study(path: Path | None, flags: Mapping[str, Any]) -> StudyFile:
    """The file's choices, under those `flags` that are not None."""
    study = parsed(StudyFile, read_yaml(path) if path else {}, str(path))
    if study.dataset and study.datasets:
        raise InputError(f"{path}: give dataset or datasets, not both.")
    given = {key: value for key, value in flags.items() if value is not None}
    if "max_evals" in given:
        tuning = study.tune if isinstance(study.tune, dict) else {}
        given["tune"] = tuning | {"max_evals": given.pop("max_evals")}
    checked = parsed(StudyFile, given, "settings")
    return study.model_copy(update={key: getattr(checked, key) for key in given})


def beside(study: Path | None, name: Any) -> Any:
    """A path, or FILE.py:Class, that is not in the working folder may be in the study file's."""
    if study is None or not isinstance(name, str | Path):
        return name
    file = str(name).rpartition(":")[0] if ".py:" in str(name) else name
    if not Path(file).exists() and (study.parent / file).is_file():
        return str(study.parent / name)
    return name
