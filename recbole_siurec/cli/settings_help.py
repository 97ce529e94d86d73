"""The settings at the end of a command's `--help`."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from typer.core import TyperCommand
from typing_extensions import override

from recbole_siurec.config.data_settings import READER_KEYS, DataSettings
from recbole_siurec.config.database_settings import TABLE_KEYS, DatabaseSettings
from recbole_siurec.config.descriptions import (
    SettingDescription,
    SettingGroup,
    describe_section,
    describe_settings,
)
from recbole_siurec.config.schema import MachineSettings, MetricSettings, TrainingSettings
from recbole_siurec.config.text import read_yaml
from recbole_siurec.paths import PROPERTIES

_ARGUMENTS = "recbole_siurec.arguments"  # a key of the context's `meta`
_FLAG_COLUMN_WIDTH = 30


def _training_settings(model: str | None) -> list[SettingGroup]:
    return describe_settings(model)


def _fit_settings(model: str | None) -> list[SettingGroup]:
    from recbole_siurec.commands.fit import DEFAULT_MODEL  # pandas, which other help does without

    return describe_settings(model or DEFAULT_MODEL)


def _benchmark_settings(_: str | None) -> list[SettingGroup]:
    return describe_settings()


def _basket_settings(_: str | None) -> list[SettingGroup]:
    keys = {*READER_KEYS, *TrainingSettings.model_fields, *MachineSettings.model_fields}
    keys |= {*TABLE_KEYS["events"]}
    return describe_settings("DPP", common_keys=keys - {"refit"})


def _inspect_settings(_: str | None) -> list[SettingGroup]:
    return describe_settings(common_keys=DataSettings.model_fields)


def _update_settings(_: str | None) -> list[SettingGroup]:
    keys = {*READER_KEYS, *DatabaseSettings.model_fields, *MachineSettings.model_fields}
    return describe_settings(common_keys=keys)


def _evaluate_settings(_: str | None) -> list[SettingGroup]:
    keys = {*READER_KEYS, *TABLE_KEYS["events"], *MetricSettings.model_fields, "seed"}
    return describe_settings(common_keys=keys)


def _recommend_settings(_: str | None) -> list[SettingGroup]:
    """Their defaults are the run's. So this needs no RecBole, which a serving host may lack."""
    settings = [
        SettingDescription(key, "", field.description or "")
        for key, field in DataSettings.model_fields.items()
        if key in READER_KEYS
    ]
    tables = [SettingDescription("query", "", "This SQL query is read from the first input URL.")]
    for argument in ("history", "session", "attributes"):
        tables += [
            SettingDescription(key, "", f"This {noun} is read from the URL in --{argument}.")
            for key, noun in zip(TABLE_KEYS[argument], ("table", "SQL query"), strict=True)
        ]
    return [
        SettingGroup("Reading --history, by default as the run's data was read", settings),
        SettingGroup("Reading databases", tables),
    ]


def _nas_settings(_: str | None) -> list[SettingGroup]:
    from recbole_siurec.node_search.settings import NasSettings

    defaults = read_yaml(PROPERTIES / "nas" / "overall.yaml")
    return [describe_section("Settings", NasSettings, defaults)]


# For each command that takes settings as flags: its settings, given its `--model`.
SETTINGS_OF_COMMANDS: dict[str, Callable[[str | None], list[SettingGroup]]] = {
    "train": _training_settings,
    "tune": _training_settings,
    "fit": _fit_settings,
    "benchmark": _benchmark_settings,
    "baskets": _basket_settings,
    "inspect": _inspect_settings,
    "update": _update_settings,
    "evaluate": _evaluate_settings,
    "recommend": _recommend_settings,
    "nas": _nas_settings,
}


class CommandWithSettings(TyperCommand):
    """A command of `SETTINGS_OF_COMMANDS`, whose help ends with its settings.

    The context and the formatter have no types here, as newer versions of typer keep their own
    private copy of click.
    """

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # `--help` is handled before any other option is parsed, and needs `--model`.
        ctx.meta[_ARGUMENTS] = list(args)
        return super().parse_args(ctx, args)

    @override
    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        model = _find_model_option(ctx.meta.get(_ARGUMENTS, []))
        options = {option for parameter in self.params for option in parameter.opts}
        for group in SETTINGS_OF_COMMANDS[str(self.name)](model):
            rows = [_row(setting) for setting in group.settings]
            rows = [(flag, text) for flag, text in rows if flag not in options]
            if rows:
                with formatter.section(group.title):
                    formatter.write_dl(rows, col_max=_FLAG_COLUMN_WIDTH)
        super().format_epilog(ctx, formatter)


def _find_model_option(arguments: Sequence[str]) -> str | None:
    for argument, following in pairwise([*arguments, None]):
        if argument in ("--model", "-m") and following and not following.startswith("-"):
            return following
        if argument and argument.startswith("--model="):
            return argument.removeprefix("--model=")
    return None


def _row(setting: SettingDescription) -> tuple[str, str]:
    default = f"[default: {setting.default}]" if setting.default else ""
    return f"--{setting.key}", f"{setting.description}  {default}".strip()
