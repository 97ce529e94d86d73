"""The `recbole-siurec` program: its commands, its messages and its exit status."""

import io
import logging
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typing_extensions import override

from recbole_siurec import __version__
from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.cli import (
    audience,
    baskets,
    benchmark,
    evaluate,
    execute,
    export,
    fit,
    inspect,
    models,
    nas,
    publish,
    rank,
    recommend,
    sample,
    serve,
    similar,
    train,
    tune,
    update,
)
from recbole_siurec.cli.settings_help import SETTINGS_OF_COMMANDS, CommandWithSettings
from recbole_siurec.database_urls import hide_passwords_in
from recbole_siurec.errors import (
    HeldBackError,
    InputError,
    TrainingError,
    escape_controls,
    suggestion,
)

_FAILURE = 1
_MISTAKE = 2
_HELD_BACK = 3
_HELP_FLAGS = ("-h", "--help")
_PROGRAM_FLAGS = (*_HELP_FLAGS, "--version")  # any other flag comes from a command
_SHORT_OPTIONS = ("-m", "-d")
# torch has no class of its own for an allocation that fails on the CPU.
_OUT_OF_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")
_NOT_ON_A_SERVING_HOST = ("torch", "recbole", "numba", "sklearn", "matplotlib", "filelock")
_TRAINING_COMMANDS = ("train", "fit", "update", "tune", "benchmark", "baskets", "nas")
_COMMANDS: dict[str, Callable[..., None]] = {
    "sample": sample.sample,
    "inspect": inspect.inspect,
    "fit": fit.fit,
    "recommend": recommend.recommend,
    "rank": rank.rank,
    "similar": similar.similar,
    "audience": audience.audience,
    "export": export.export,
    "serve": serve.serve,
    "evaluate": evaluate.evaluate,
    "update": update.update,
    "publish": publish.publish,
    "models": models.models,
    "train": train.train,
    "tune": tune.tune,
    "benchmark": benchmark.benchmark,
    "baskets": baskets.baskets,
    "nas": nas.nas,
    "exec": execute.execute,
}


class _Commands(TyperGroup):
    """The program's commands. The parser's errors quote arguments, which may hold a password."""

    @override
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # newer versions of typer keep their errors' classes private
            if isinstance(message := getattr(error, "message", None), str):
                vars(error)["message"] = hide_passwords_in(message)
            raise


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"recbole-siurec {__version__}")
        raise typer.Exit


def _program_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that come before any command."""


def _build_app() -> typer.Typer:
    app = typer.Typer(
        cls=_Commands,
        callback=_program_options,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": list(_HELP_FLAGS)},
        help="Train, compare and serve recommenders.\n\n"
        "\b\nFrom a shop's log to lists:\n"
        "  recbole-siurec fit events.csv --catalog=items.csv --output=run\n\n"
        "\b\nWithout a command, it trains and tests a model as RecBole does:\n"
        "  recbole-siurec --model=SIURec --dataset=ml-100k\n\n"
        "Each command has a --help of its own.",
    )
    any_flag = {"allow_extra_args": True, "ignore_unknown_options": True}
    for name, function in _COMMANDS.items():
        if name in SETTINGS_OF_COMMANDS:
            app.command(name, cls=CommandWithSettings, context_settings=any_flag)(function)
        elif name == "exec":  # all that follows the script is the script's
            options = any_flag | {"allow_interspersed_args": False}
            app.command(name, context_settings=options)(function)
        else:
            app.command(name)(function)
    return app


app = _build_app()


class _MessageHandler(logging.Handler):
    """Looks standard error up for each message, as a progress bar redirects it while it runs."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + escape_controls(hide_passwords_in(record.getMessage())), file=sys.stderr)


@contextmanager
def _show_messages() -> Iterator[None]:
    root = logging.getLogger()
    handler = _MessageHandler()
    root.addHandler(handler)
    root.setLevel(logging.INFO)
    logging.getLogger("matplotlib").setLevel(logging.WARNING)  # it announces its font cache
    try:
        yield
    finally:
        root.removeHandler(handler)
        logging.getLogger("recbole_siurec").setLevel(logging.NOTSET)  # --verbose lowers it


def _find_script(arguments: list[str]) -> int:
    """Return the index of the script among the arguments of `exec`, or their number."""
    for index in range(1, len(arguments)):
        if not arguments[index].startswith("-") and arguments[index - 1] != "--register":
            return index
    return len(arguments)


def _respell_flags(arguments: list[str]) -> list[str]:
    """Return the arguments with `--config-files` as `--config_files`, and `-m=X` as `-m X`."""
    respelt = []
    for argument in arguments:
        name, equals_sign, value = argument.partition("=")
        if re.fullmatch(r"--\w[\w.-]*", name):
            respelt.append("--" + name.removeprefix("--").replace("-", "_") + equals_sign + value)
        elif name in _SHORT_OPTIONS and equals_sign:
            respelt += [name, value]
        else:
            respelt.append(argument)
    return respelt


def _report(message: str, status: int) -> int:
    print(escape_controls(f"error: {hide_passwords_in(message)}"), file=sys.stderr)
    return status


def _run_app(arguments: list[str]) -> int:
    """Run a command, and return its exit status. This package's own errors are told in a line."""
    try:
        app(arguments, prog_name="recbole-siurec")
    except SystemExit as stop:
        if stop.code is not None and not isinstance(stop.code, int):
            raise
        return stop.code or 0
    except InputError as error:
        return _report(str(error), _MISTAKE)
    except HeldBackError as error:
        return _report(str(error), _HELD_BACK)
    except TrainingError as error:
        return _report(str(error), _FAILURE)
    return 0


def _run_script(arguments: list[str]) -> int:
    """Run `exec`. The script keeps its flags and its tracebacks, and RecBole sets up logging."""
    script_index = _find_script(arguments)
    return _run_app(_respell_flags(arguments[:script_index]) + arguments[script_index:])


def _run_command(arguments: list[str]) -> int:
    """Run any other command. What the machine lacks is also told in a line."""
    try:
        with _show_messages():
            return _run_app(_respell_flags(arguments))
    except ModuleNotFoundError as error:
        if error.name not in _NOT_ON_A_SERVING_HOST:
            raise
        return _report(f"this needs the whole package, and {error.name} is missing.", _MISTAKE)
    except OSError as error:
        return _report(f"{error}. What was saved before is intact.", _FAILURE)
    except (MemoryError, RuntimeError) as error:
        if not isinstance(error, MemoryError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        return _report(f"out of memory: lower the width or the batch. {error}", _FAILURE)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the program. With no command it trains.

    Args:
        argv: The arguments after the program's name. `None` takes the process's.

    Returns:
        The exit status: 0 for success, 2 for a mistake in the input, 3 for a run that was held
        back, and 1 for another failure.
    """
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in _PROGRAM_FLAGS):
        arguments.insert(0, "train")
    command = arguments[0]
    if command not in _COMMANDS and command not in _PROGRAM_FLAGS:
        return _report(
            f"Unknown command {command!r}.{suggestion(command, _COMMANDS)} "
            f"The commands are {', '.join(_COMMANDS)}.",
            _MISTAKE,
        )
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if command in _TRAINING_COMMANDS:
        keep_freed_pages()
    return _run_script(arguments) if command == "exec" else _run_command(arguments)
