"""Replacing a function of RecBole's, also where it has been imported by name."""

import sys
from collections.abc import Callable

# The modules of RecBole's that define or import a function that is replaced. A test compares them
# with the installed version.
RECBOLE_IMPORTERS = (
    "recbole.data",
    "recbole.data.dataset.dataset",
    "recbole.data.utils",
    "recbole.quick_start",
    "recbole.quick_start.quick_start",
    "recbole.trainer.trainer",
    "recbole.utils",
    "recbole.utils.logger",
    "recbole.utils.utils",
)


def replace_function(old: Callable[..., object], new: Callable[..., object]) -> None:
    """Put `new` in the place of `old`, in RecBole and in the user's script.

    Any other module that has already imported `old` by name keeps it.
    """
    for module_name in (*RECBOLE_IMPORTERS, "__main__"):
        if module := sys.modules.get(module_name):
            names = [name for name, value in vars(module).items() if value is old]
            for name in names:
                setattr(module, name, new)
