"""Every use of the private parts of RecBole 1.2, and every patch of it, each with its reason.

Importing this package changes nothing. `repair_stack` applies the patches that every run needs, and
`register()` those in `patches/`.
"""

from recbole_siurec.recbole_adapter.config import PluginConfig
from recbole_siurec.recbole_adapter.stack import import_quietly, repair_stack
from recbole_siurec.recbole_adapter.training import TolerantSampler, no_output_dirs

__all__ = ["PluginConfig", "TolerantSampler", "import_quietly", "no_output_dirs", "repair_stack"]
