"""The three classes that most models extend, each of which builds on the one before."""

from recbole_siurec.base.graph import GraphRecommender
from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.base.vectors import VectorRecommender

__all__ = ["GraphRecommender", "PluginRecommender", "VectorRecommender"]
