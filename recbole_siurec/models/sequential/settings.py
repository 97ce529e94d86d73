"""The settings of FastSASRec. They are checked before torch is imported."""

from typing import Self

from pydantic import Field, model_validator

from recbole_siurec.base.settings import ModelSettings, Temperature
from recbole_siurec.config.fields import Count, Fraction
from recbole_siurec.config.schema import RateSchedule


class FastSASRecSettings(ModelSettings):
    """The settings of `FastSASRec`."""

    embedding_size: Count = Field(description="The width of an item's vector, and of the layers.")
    n_layers: Count = Field(description="The number of blocks of attention and feed-forward layer.")
    n_heads: Count = Field(description="The number of attention heads, which share the width.")
    inner_size: Count = Field(description="The width inside a feed-forward layer.")
    dropout: Fraction = Field(
        description="This share of the input, and of what each layer adds, is dropped in training."
    )
    temperature: Temperature
    sampled_negatives: Count = Field(
        description="How many uniformly drawn items stand against each next item in the softmax. "
        "All steps of a batch share one draw."
    )
    min_batches: Count | None = Field(
        description="On a small log the batch shrinks, so that an epoch has at least this many "
        "steps. Setting train_batch_size switches this off, unless you set both."
    )
    lr_schedule: RateSchedule = Field(
        description="The learning rate is constant, falls to zero along a cosine, or falls on each "
        "plateau of the validation metric."
    )
    valid_users: Count | None = Field(
        description="Epochs are judged by this many validation users, and the best one by all."
    )

    @model_validator(mode="after")
    def _require_whole_heads(self) -> Self:
        if self.embedding_size % self.n_heads:
            raise ValueError("embedding_size must be a multiple of n_heads")
        return self
