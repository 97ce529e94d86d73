"""Every patch of RecBole 1.2, each a function with its reason. Importing them changes nothing."""

from recbole_siurec.compat.config import PluginConfig
from recbole_siurec.compat.stack import import_quietly, repair_stack
from recbole_siurec.compat.training import TolerantSampler, without_litter

__all__ = ["PluginConfig", "TolerantSampler", "import_quietly", "repair_stack", "without_litter"]
