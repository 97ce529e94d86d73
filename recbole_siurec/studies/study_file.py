"""What a study file may hold, and how it is read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError

from recbole_siurec.config.fields import (
    Count,
    Schema,
    Section,
    Whole,
    as_list,
    describe_problem,
    to_lower_case,
)
from recbole_siurec.config.schema import check_metric_at_cutoff
from recbole_siurec.config.text import read_yaml
from recbole_siurec.errors import InputError, suggestion

_SHOWN_CHARACTERS = 80


def _wrap_single_name(value: object) -> object:
    return [value] if isinstance(value, str | os.PathLike) else value


# Labels, each with its entry as YAML gives it. A label with nothing after its colon has `None`.
RawEntries = dict[str, dict[str, Any] | None]
RawSweep = dict[str, Any] | list[Any]
_OneOrSeveral = BeforeValidator(_wrap_single_name)
_Metric = Annotated[str, AfterValidator(check_metric_at_cutoff), AfterValidator(str.lower)]


class Tuning(Section):
    """The keys under `tune`, which give every model the same budget on each data set."""

    max_evals: Count = Field(
        default=20,
        description="Each model gets this many trials, or its whole grid if that is smaller.",
    )
    algo: Annotated[Literal["bayes", "random"], BeforeValidator(to_lower_case)] = Field(
        default="bayes",
        description="The trials after the first are drawn by Hyperopt's TPE (bayes) or at random.",
    )
    prune_after: Whole = Field(
        default=0,
        description="On Ray, a poor trial may be stopped after this many validations. "
        "0 stops none.",
    )


class Sweep(Section):
    """The keys of one entry under `sweeps`, which reruns models at several values of a setting."""

    values: list[Any] = Field(min_length=1, description="The setting takes each of these values.")
    model: Annotated[list[str], _OneOrSeveral] = Field(
        default=[],
        description="The models with these labels are rerun. By default, all that have the setting "
        "are.",
    )
    seeds: Count | None = Field(
        default=None,
        description="Each value is run with at most this many seeds. By default it gets all of the "
        "model's.",
    )


class ModelSpec(Section):
    """The keys of an entry under `models`. Any other key there is a setting of that model."""

    model: Any = Field(
        description="This is the model's name or FILE.py:Class, or in Python its class. By default "
        "it is the label."
    )
    seeds: Count | None = Field(
        default=None,
        description="The model is run with at most this many seeds. One is enough for a model that "
        "draws nothing at random.",
    )
    config_files: Annotated[list[Path], _OneOrSeveral] = Field(
        default=[], description="These YAML files hold settings for this model alone."
    )
    tune: bool = Field(
        default=True, description="If this is false, the model is left out of the study's tuning."
    )
    space: str | dict[str, Any] | None = Field(
        default=None,
        description="This space is searched in place of the model's default one. It maps each "
        "setting to a list of values or to a text such as `loguniform -7,-3`, or it is the text of "
        "a search file.",
    )
    params_file: Path | None = Field(
        default=None,
        description="This search file holds a space to search in place of the model's default one.",
    )
    datasets: RawEntries = Field(
        default={},
        description="This maps a data set's title to the keys of this entry that differ there.",
    )


class DatasetSpec(Section):
    """The keys of an entry under `datasets`. Any other key there is a setting for that data set."""

    dataset: Any = Field(
        description="This is the data set's name or path, or in Python a table. By default it is "
        "the title."
    )
    seeds: Count | None = Field(
        default=None,
        description="On this data set, each model is run with this many seeds in place of the "
        "study's.",
    )
    config_files: Annotated[list[Path], _OneOrSeveral] = Field(
        default=[], description="These YAML files hold settings for every model on this data set."
    )


class StudyFile(Section):
    """The top-level keys of a study file."""

    dataset: str | None = Field(
        default=None, description="The models are compared on the data set of this name or path."
    )
    datasets: Annotated[list[str] | RawEntries, _OneOrSeveral] = Field(
        default=[],
        description="The models are compared on each of these data sets. It is a list of names and "
        "paths, or it maps each title to an entry.",
    )
    recipe: str | None = Field(
        default=None, description="Every model starts from this named set of settings."
    )
    seeds: Count = Field(
        default=1,
        description="Each model is run with this many seeds, counting up from the setting `seed`.",
    )
    settings: dict[str, Any] = Field(
        default={}, description="Each of these settings applies to every model that has it."
    )
    models: RawEntries | list[str] = Field(
        default=[],
        description="These models are compared. It is a list of names, or it maps each label to an "
        "entry.",
    )
    reference: str | None = Field(
        default=None, description="Each other model is tested against the one with this label."
    )
    columns: Annotated[list[_Metric], BeforeValidator(as_list)] = Field(
        default=[],
        description="The table shows these metrics, such as recall@20. The runs measure whatever "
        "they need. By default it shows Recall and NDCG at each cut-off, or every metric if there "
        "is neither `datasets` nor `reference`.",
    )
    tune: dict[str, Any] | bool | None = Field(
        default=None,
        description="If this is true, or holds any of `max_evals`, `algo` and `prune_after`, each "
        "model is tuned before its runs. Trials have the first seed, and the first trial is the "
        "point nearest to the model's settings. A default space leaves out the keys that the "
        "model's entry, `settings` or a flag sets.",
    )
    sweeps: dict[str, RawSweep] = Field(
        default={},
        description="This maps a setting to the values at which models are rerun, or to an entry "
        "with `values`, `model` and `seeds`. A sweep starts from the tuned settings and reports "
        "test figures, so choose nothing by it.",
    )

    def parse_tuning(self) -> Tuning | None:
        """Return the checked keys under `tune`, or `None` if the study tunes nothing."""
        if isinstance(self.tune, dict):
            return parse_section(Tuning, self.tune, "tune")
        return Tuning() if self.tune else None


def parse_section(schema: type[Schema], values: Mapping[str, Any], origin: str) -> Schema:
    """Check one level of a study file.

    Args:
        schema: The class that declares the keys of that level.
        values: The keys as they were read.
        origin: Where they are from, for messages.

    Returns:
        An instance of `schema`.

    Raises:
        InputError: A key is unknown or missing, or has a value that it cannot take.
    """
    for key in values:
        if key not in schema.model_fields:
            advice = suggestion(str(key), schema.model_fields)
            raise InputError(f"{origin}: unknown key {key}.{advice}")
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
    key = str(problem["loc"][0])
    if key not in values:
        raise InputError(f"{origin}: {key} is missing.")
    shown_value = str(values[key])[:_SHOWN_CHARACTERS]
    raise InputError(f"{origin}: {key} cannot be {shown_value!r}: {describe_problem(problem)}.")


def parse_entry(
    schema: type[Schema], entry: Mapping[str, Any], origin: str
) -> tuple[Schema, dict[str, Any]]:
    """Separate the entry of a model or a data set from the settings that are mixed into it.

    Args:
        schema: `ModelSpec` or `DatasetSpec`.
        entry: The keys as they were read.
        origin: Where they are from, for messages.

    Returns:
        The checked keys that `schema` declares, and the other keys, which are not yet checked.
    """
    declared = {key: value for key, value in entry.items() if key in schema.model_fields}
    settings = {key: value for key, value in entry.items() if key not in declared}
    return parse_section(schema, declared, origin), settings


def parse_sweep(key: str, raw_sweep: RawSweep) -> Sweep:
    """Return the checked sweep of the setting `key`. `raw_sweep` may be just the list of values."""
    entry = dict(raw_sweep) if isinstance(raw_sweep, dict) else {"values": raw_sweep}
    if "models" in entry and "model" not in entry:
        entry["model"] = entry.pop("models")
    return parse_section(Sweep, entry, f"sweeps: {key}")


def read_study(path: Path | None, overrides: Mapping[str, Any]) -> StudyFile:
    """Read a study file, and lay the user's flags over it.

    Args:
        path: The file. Without one, the study consists of the flags alone.
        overrides: Flags that are keys of the file, and `max_evals`, which goes under `tune`. A flag
            that is `None` overrides nothing.

    Returns:
        The study. Its entries of models, data sets, tuning and sweeps are not yet checked.

    Raises:
        InputError: The file cannot be read, or a key is wrong.
    """
    study = parse_section(StudyFile, read_yaml(path) if path else {}, str(path))
    if study.dataset and study.datasets:
        raise InputError(f"{path}: give dataset or datasets, not both.")
    changes = {key: value for key, value in overrides.items() if value is not None}
    if "max_evals" in changes:
        tuning = study.tune if isinstance(study.tune, dict) else {}
        changes["tune"] = tuning | {"max_evals": changes.pop("max_evals")}
    checked = parse_section(StudyFile, changes, "settings")
    return study.model_copy(update={key: getattr(checked, key) for key in changes})
