"""The settings of `Auto`. They are checked before torch is imported."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from recbole_siurec.base.settings import ModelSettings
from recbole_siurec.config.fields import Count, Whole, as_list
from recbole_siurec.config.named_code import NamesCode


# The sources bring SciPy with them, so these two import them only when any is named.
def _check_entries(entries: list[str]) -> list[str]:
    from recbole_siurec.models.auto.sources.lookup import check_entries

    return check_entries(entries)


def _check_class(named_cls: type) -> str | None:
    from recbole_siurec.models.auto.sources.lookup import check_class

    return check_class(named_cls)


_SourceList = Annotated[list[str], BeforeValidator(as_list), AfterValidator(_check_entries)]


class AutoSettings(ModelSettings):
    """The settings of `Auto`."""

    sources: Annotated[_SourceList | None, NamesCode(_check_class)] = Field(
        description="The sources of candidates, all of which are kept: built-in ones, models with "
        "vectors or history scores, and your own classes as FILE.py:Class. If it is empty, the "
        "built-in ones that suit the data are tried. Leaving out graph and softmax saves the most "
        "time."
    )
    n_candidates: Annotated[Count, Field(le=1024)] = Field(
        description="The ranker orders this many candidates for each user."
    )
    n_periods: Count = Field(
        description="With a split by date, the ranker learns from this many periods before "
        "validation."
    )
    lesson_users: Count = Field(
        description="The ranker learns from at most this many users of each period."
    )
    ranker_units: Count = Field(description="The ranker's hidden layer has this many units.")
    ranker_steps: Count = Field(
        description="The ranker takes this many gradient steps after each period."
    )
    item_neighbours: Count = Field(
        description="The source item_item, and any other of links that you name, keeps this many "
        "weights for each item."
    )
    active_items: Count | None = Field(
        description="The source item_item, and any model with history scores, covers this many of "
        "the busiest items. If it is empty, that is from 1,024 to 8,192 with a split by date, "
        "growing with the log, and else 50,000."
    )
    item_trials: Whole = Field(
        description="Without a split by date, this many settings are tried for item_item."
    )
    graph_epochs: Count | None = Field(
        description="The source graph trains for this many epochs, and a model named in sources "
        "for at most as many. If it is empty, graph takes 5 with a split by date and else 10, and "
        "a model keeps its own default."
    )
    graph_sweeps: Whole = Field(
        8,
        description="The source `graph` starts from this many sweeps of ALS, or with 0 at random.",
        json_schema_extra={"before_it_existed": 0},
    )
    sasrec_epochs: Whole = Field(
        0,
        description="The ranker of the next item also reads the scores of a FastSASRec that trains "
        "for this many epochs before each fold. With 0 there is none.",
    )
    degree_features: bool = Field(
        True,
        description="The ranker reads how many pairs a user or an item has. Turn it off for a set "
        "that was cut to a minimum count, where a low count betrays a held-out pair. The sources "
        "themselves still depend on counts.",
    )
