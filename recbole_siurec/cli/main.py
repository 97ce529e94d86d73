"""The `recbole-siurec` program. With no command it trains."""

import io
import logging
import re
import sys
from collections.abc import Callable, Sequence

import typer

from recbole_siurec.allocator import keep_freed_pages
from recbole_siurec.cli import (
    baskets,
    benchmark,
    evaluate,
    execute,
    export,
    fit,
    inspect,
    nas,
    rank,
    recommend,
    serve,
    similar,
    train,
    tune,
    update,
)
from recbole_siurec.errors import InputError, TrainingError, suggestion, visible

_NO_MEMORY = re.compile("can't allocate memory|not enough memory|out of memory")
_NOT_ON_A_SERVING_HOST = ("torch", "recbole", "numba", "sklearn", "matplotlib", "filelock")
_TRAINING_COMMANDS = ("train", "fit", "update", "tune", "benchmark", "baskets", "nas")
_ANY_SETTING = {"allow_extra_args": True, "ignore_unknown_options": True}
_COMMANDS: dict[str, tuple[Callable[..., None], dict[str, bool]]] = {
    "fit": (fit.fit, _ANY_SETTING),
    "update": (update.update, _ANY_SETTING),
    "evaluate": (evaluate.evaluate, _ANY_SETTING),
    "train": (train.train, _ANY_SETTING),
    "inspect": (inspect.inspect, _ANY_SETTING),
    "recommend": (recommend.recommend, _ANY_SETTING),
    "rank": (rank.rank, {}),
    "similar": (similar.similar, {}),
    "serve": (serve.serve, {}),
    "export": (export.export, {}),
    "tune": (tune.tune, _ANY_SETTING),
    "benchmark": (benchmark.benchmark, _ANY_SETTING),
    "baskets": (baskets.baskets, _ANY_SETTING),
    "nas": (nas.nas, _ANY_SETTING),
    "exec": (execute.execute, _ANY_SETTING | {"allow_interspersed_args": False}),
}

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    help="SIURec and its peers on RecBole. From your own log:\n\n"
    "recbole-siurec fit events.csv --catalog=items.csv --output=RUN\n\n"
    "With no command it trains, under RecBole's protocol:\n\n"
    "recbole-siurec --model=SIURec --dataset=my.csv --output=RUN\n\n"
    "See `train --help` for its flags.",
)
for _name, (_function, _options) in _COMMANDS.items():
    app.command(_name, context_settings=_options)(_function)


class _Messages(logging.Handler):
    """Writes to whatever standard error is now: a progress bar redirects it while it runs."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + visible(record.getMessage()), file=sys.stderr)


def _as_declared(arguments: list[str]) -> list[str]:
    """`--config-files` is `--config_files`, and `-m=X` is `-m X`. A script's flags stay its own."""
    declared: list[str] = []
    for place, argument in enumerate(arguments):
        is_value = place == 0 or arguments[place - 1] == "--register"
        if arguments[0] == "exec" and not is_value and not argument.startswith("-"):
            return declared + arguments[place:]
        name, equals, value = argument.partition("=")
        if re.fullmatch(r"--\w[\w.-]*", name):
            declared.append("--" + name[2:].replace("-", "_") + equals + value)
        else:
            declared += [name, value] if name in ("-m", "-d") and equals else [argument]
    return declared


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments.insert(0, "train")
    if isinstance(sys.stdout, io.TextIOWrapper):  # an id may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if arguments[0] in _TRAINING_COMMANDS:
        keep_freed_pages()
    root, handler = logging.getLogger(), _Messages()
    if arguments[0] != "exec":  # RecBole sets up its own logging, unless there is a handler
        root.addHandler(handler)
        root.setLevel(logging.INFO)
        logging.getLogger("matplotlib").setLevel(logging.WARNING)  # it announces its font cache
    try:
        if not arguments[0].startswith("-") and arguments[0] not in _COMMANDS:
            raise InputError(
                f"Unknown command {arguments[0]!r}.{suggestion(arguments[0], _COMMANDS)} "
                f"The commands are {', '.join(_COMMANDS)}."
            )
        app(_as_declared(arguments), prog_name="recbole-siurec")
    except SystemExit as stop:
        if stop.code is not None and not isinstance(stop.code, int):
            raise
        return stop.code or 0
    except (InputError, TrainingError) as error:
        print(visible(f"error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except ModuleNotFoundError as error:
        if arguments[0] == "exec" or error.name not in _NOT_ON_A_SERVING_HOST:
            raise
        print(f"error: this needs the whole package, and {error.name} is missing.", file=sys.stderr)
        return 2
    except OSError as error:
        if arguments[0] == "exec":
            raise
        print(visible(f"error: {error}. What was saved before is intact."), file=sys.stderr)
        return 1
    except (MemoryError, RuntimeError) as error:
        # torch has no class of its own for an allocation that fails on the CPU.
        is_memory = isinstance(error, MemoryError) or _NO_MEMORY.search(str(error))
        if arguments[0] == "exec" or not is_memory:
            raise
        print(f"error: out of memory: lower the width or the batch. {error}", file=sys.stderr)
        return 1
    finally:
        root.removeHandler(handler)
    return 0
