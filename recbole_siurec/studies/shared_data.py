"""The one split on which all models of a benchmark are trained and tested."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.data_settings import PERTURBATIONS
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.studies.plan import DatasetPlan


class Perturbation(NamedTuple):
    """How the training pairs are changed for an experiment.

    Attributes:
        fraction: The share of the pairs that is kept, as in the setting `train_fraction`.
        noise: The false pairs that are added for each true one, as in `train_noise`.
    """

    fraction: float
    noise: float

    @classmethod
    def from_settings(cls, settings: Settings) -> "Perturbation":
        """Return the perturbation that `settings` ask for."""
        return cls(settings.data.train_fraction, settings.data.train_noise)


def _needs_graph(settings: Settings) -> bool:
    return settings.model.abilities.needs_knowledge_graph


@dataclass(frozen=True)
class SharedData:
    """A data set's splits, read once with its knowledge graph and once without, as models need.

    Attributes:
        splits_by_need: The splits, by whether a model needs the knowledge graph. Both readings hold
            the same pairs, but may number the ids differently.
    """

    splits_by_need: dict[bool, Splits]

    @classmethod
    def read(cls, plan: DatasetPlan) -> "SharedData":
        """Read and split the data set of `plan`, without any perturbation.

        Raises:
            InputError: The data cannot be read, has no test split, or is split differently with and
                without its knowledge graph.
        """
        settings_by_need = {
            _needs_graph(contender.settings): contender.settings for contender in plan.contenders
        }
        splits_by_need = {}
        for needs_graph, settings in settings_by_need.items():
            unperturbed = settings.with_layer(PERTURBATIONS, "benchmark")
            source = find_data(unperturbed, plan.dataset)
            splits_by_need[needs_graph] = read_splits(unperturbed, source)
        if len({splits.split_digest() for splits in splits_by_need.values()}) > 1:
            raise InputError(
                "The general and the knowledge-graph models would get different splits. Set "
                "keep_unlinked_items to true, or benchmark them apart."
            )
        if not all(len(splits.test) for splits in splits_by_need.values()):
            raise InputError("A benchmark compares on test data, and this split has none.")
        return cls(splits_by_need)

    def perturb(self, perturbation: Perturbation, seed: int) -> "SharedData":
        """Return this data with its training pairs under `perturbation`, drawn with `seed`."""
        return SharedData(
            {
                needs_graph: splits.perturb(perturbation.fraction, perturbation.noise, seed)
                for needs_graph, splits in self.splits_by_need.items()
            }
        )

    def splits_for(self, settings: Settings) -> Splits:
        """Return the splits as the model of `settings` reads them."""
        return self.splits_by_need[_needs_graph(settings)]

    def fingerprint_for(self, settings: Settings) -> str:
        """Return the fingerprint of the splits as the model of `settings` reads them."""
        return self._fingerprints[_needs_graph(settings)]

    @cached_property
    def _fingerprints(self) -> dict[bool, str]:
        return {
            needs_graph: splits.fingerprint() for needs_graph, splits in self.splits_by_need.items()
        }
