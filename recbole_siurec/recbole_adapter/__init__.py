"""Every patch of RecBole 1.2, each a function with its reason. Importing them changes nothing."""

from recbole_siurec.recbole_adapter.config import PluginConfig
from recbole_siurec.recbole_adapter.stack import import_quietly, repair_stack
from recbole_siurec.recbole_adapter.training import TolerantSampler, no_output_dirs

__all__ = ["PluginConfig", "TolerantSampler", "import_quietly", "no_output_dirs", "repair_stack"]
