"""The one split on which all models of a benchmark are trained and tested."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from recbole_siurec.commands.train import find_data, read_splits
from recbole_siurec.config.data_settings import PERTURBATIONS
from recbole_siurec.config.settings import Settings
from recbole_siurec.errors import InputError
from recbole_siurec.recbole_adapter.dataset.classes import recbole_sequence_class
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


class _Need(NamedTuple):
    """What a model needs beside the pairs. Models with the same need share one reading.

    Attributes:
        graph: Whether it needs the knowledge graph.
        sequences: RecBole's class of data set, if it needs sequences.
        features: The columns that it loads, as text, unless it learns from pairs alone.
    """

    graph: bool
    sequences: type | None
    features: str

    @classmethod
    def of(cls, settings: Settings) -> "_Need":
        """Return the need of the model of `settings`."""
        model = settings.model
        abilities = model.abilities
        sequences = None
        if abilities.needs_order:
            sequences = recbole_sequence_class(model.recbole_ancestor_name)
        features = "" if abilities.learns_from_pairs else repr(settings.data.load_col)
        return cls(abilities.needs_knowledge_graph, sequences, features)


@dataclass(frozen=True)
class SharedData:
    """A data set's splits, read once for each kind of data that the models need.

    Attributes:
        splits_by_need: The splits, by what a model needs. All readings hold the same pairs, but may
            number the ids differently.
    """

    splits_by_need: dict[_Need, Splits]

    @classmethod
    def read(cls, plan: DatasetPlan) -> "SharedData":
        """Read and split the data set of `plan`, without any perturbation.

        Raises:
            InputError: The data cannot be read, has no test split, or would be split differently
                for two models.
        """
        settings_by_need = {
            _Need.of(contender.settings): contender.settings for contender in plan.contenders
        }
        splits_by_need = {}
        for need, settings in settings_by_need.items():
            unperturbed = settings.with_layer(PERTURBATIONS, "benchmark")
            source = find_data(unperturbed, plan.dataset)
            splits_by_need[need] = read_splits(unperturbed, source)
        labels_by_digest = {
            splits.split_digest(): settings_by_need[need].model.label
            for need, splits in splits_by_need.items()
        }
        if len(labels_by_digest) > 1:
            has_graph = any(need.graph for need in splits_by_need)
            remedy = "Set keep_unlinked_items to true, or benchmark" if has_graph else "Benchmark"
            raise InputError(
                f"{' and '.join(labels_by_digest.values())} would get different splits. {remedy} "
                "them apart."
            )
        if not all(len(splits.test) for splits in splits_by_need.values()):
            raise InputError("A benchmark compares on test data, and this split has none.")
        return cls(splits_by_need)

    def perturb(self, perturbation: Perturbation, seed: int) -> "SharedData":
        """Return this data with its training pairs under `perturbation`, drawn with `seed`."""
        return SharedData(
            {
                need: splits.perturb(perturbation.fraction, perturbation.noise, seed)
                for need, splits in self.splits_by_need.items()
            }
        )

    def splits_for(self, settings: Settings) -> Splits:
        """Return the splits as the model of `settings` reads them."""
        return self.splits_by_need[_Need.of(settings)]

    def fingerprint_for(self, settings: Settings) -> str:
        """Return the fingerprint of the splits as the model of `settings` reads them."""
        return self._fingerprints[_Need.of(settings)]

    @cached_property
    def _fingerprints(self) -> dict[_Need, str]:
        return {need: splits.fingerprint() for need, splits in self.splits_by_need.items()}
