"""The settings of the models in this folder. They are checked before torch is imported."""

from typing import Literal

from recbole_siurec.base.settings import TripleSettings
from recbole_siurec.config.fields import (
    Count,
    Fraction,
)


class CompGCNSettings(TripleSettings):
    """The settings of `CompGCN`."""

    n_layers: Count
    comp_op: Literal["sub", "add", "mult", "ccorr"]
    num_bases: Count
    dropout: Fraction
    residual: bool


class TransESettings(TripleSettings):
    """The settings of `TransE`."""
