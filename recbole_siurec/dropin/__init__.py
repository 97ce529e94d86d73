"""`register()`: our models inside unmodified RecBole code."""

from recbole_siurec.config.catalog import our_models
from recbole_siurec.dropin.names import offer, teach_config
from recbole_siurec.dropin.processes import teach_devices
from recbole_siurec.dropin.repairs import repair_recbole
from recbole_siurec.models.registry import model_class
from recbole_siurec.storage import checkpoint


def register(replace: bool = False, trust_checkpoints: bool = False) -> None:
    """Make RecBole run on this stack, and know our models by name. Calling it again is harmless.

    A model whose name RecBole already uses gets the prefix Fast; with `replace` it also takes over
    that name. With `trust_checkpoints`, pickled `.pth` files are opened, which can run any code.
    """
    repair_recbole()
    teach_config()
    teach_devices()
    checkpoint.trust_pickles |= trust_checkpoints
    for entry in our_models().values():
        for name in {entry.name_in_recbole, entry.name} if replace else {entry.name_in_recbole}:
            offer(name, model_class(entry))
