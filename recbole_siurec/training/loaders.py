"""What a trainer is given: this package's fast forms where they apply, else RecBole's loaders."""

import copy
from functools import cached_property

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataloader import AbstractDataLoader, KnowledgeBasedDataLoader
from recbole.data.dataset import Dataset
from recbole.data.interaction import Interaction
from recbole.data.utils import get_dataloader
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.sampler import KGSampler, RepeatableSampler, Sampler
from recbole.utils import KGDataLoaderState, ModelType

from recbole_siurec.base.plugin import PluginRecommender
from recbole_siurec.base.vectors import VectorRecommender
from recbole_siurec.evaluation.full_ranking import FullRanking, gather_pairs, top_lists_suffice
from recbole_siurec.recbole_adapter import TolerantSampler
from recbole_siurec.recbole_adapter.dataset.sequences import SequenceSteps
from recbole_siurec.recbole_adapter.model_builder import model_dataset
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.batches import Batches, batch_size, samples_uniformly
from recbole_siurec.training.interfaces import BatchSource, EvalData, TrainData
from recbole_siurec.training.windows import SequenceBatches


def _with_values(config: Config, **values: object) -> Config:
    changed = copy.copy(config)
    changed.final_config_dict = config.final_config_dict | values
    return changed


def resize_batches(
    config: Config, loader: AbstractDataLoader | KnowledgeBasedDataLoader
) -> tuple[BatchSource, int]:
    """Return RecBole's training `loader` with the batch size that `config` implies, and that size.

    A loader for a knowledge graph is also set to give pairs and triples together.
    """
    has_triples = isinstance(loader, KnowledgeBasedDataLoader)
    pairs = loader.general_dataloader if has_triples else loader
    size = batch_size(config, len(pairs._dataset) * pairs.times)
    if size != config["train_batch_size"]:
        resized_config = _with_values(config, train_batch_size=size)
        samplers = [pairs._sampler]
        if has_triples:
            samplers.append(loader.kg_dataloader._sampler)
        loader = type(loader)(resized_config, pairs._dataset, *samplers, shuffle=pairs.shuffle)
    if has_triples:
        loader.set_mode(KGDataLoaderState.RSKG)
    return loader, size


class CandidateScorer:
    """Stands in for the model where RecBole's loader picks dynamic negatives.

    The loader calls `train()` at every batch, which our models would take for a new epoch.
    """

    def __init__(self, model: AbstractRecommender, device: torch.device) -> None:
        """Wrap a `model` that is on this `device`."""
        self.model = model
        self.device = device

    def train(self, mode: bool = True) -> None:
        """Set the training `mode` of a RecBole model, and leave ours alone."""
        if not isinstance(self.model, PluginRecommender):
            self.model.train(mode)

    def eval(self) -> None:
        """Set a RecBole model to evaluation, and leave ours alone."""
        self.train(False)

    @torch.no_grad()
    def predict(self, interaction: Interaction) -> torch.Tensor:
        """Return a score for each row of `interaction`, on the CPU like the loader's candidates."""
        scores = self.model.predict(interaction)
        for module in self.model.modules():
            if isinstance(module, VectorRecommender):
                module._vectors = None  # The next step outdates the vectors that it has cached.
        return scores.cpu()


class Loaders:
    """Builds the data of each phase: "train", "valid" or "test".

    Attributes:
        config: RecBole's configuration of the run.
        is_plugin: Whether the model is built on this package's base classes.
        splits: A copy of each split, by its phase. RecBole's loaders may reorder its rows. For a
            sequential model, a held-out split joins to each user their rows in the splits before
            it, and the training split joins its own.
    """

    def __init__(self, config: Config, splits: Splits, is_plugin: bool) -> None:
        """Copy the splits.

        Args:
            config: RecBole's configuration of the run.
            splits: The data.
            is_plugin: Whether the model is built on this package's base classes.
        """
        self.config = config
        self.is_plugin = is_plugin
        self.splits = {
            name: split.copy(split.inter_feat[:]) for name, split in splits.by_name().items()
        }
        for split in self.splits.values():
            split.config = config
        train = self.splits["train"]
        self._has_sequences = isinstance(train, SequenceSteps)
        if self._has_sequences and not train.holds_sequences:
            plain = list(self.splits.values())
            for index, name in enumerate(self.splits):
                self.splits[name] = plain[index].with_pasts(plain[: max(index, 1)])

    @cached_property
    def model_data(self) -> Dataset:
        """The training split as the model's constructor and its loader take it."""
        return model_dataset(self.config, self.splits["train"])

    @cached_property
    def train(self) -> TrainData:
        """The training split in batches."""
        config = self.config
        dataset = self.model_data
        if self._has_sequences:
            if not dataset.holds_sequences:
                return SequenceBatches(config, dataset)
        elif self.is_plugin and samples_uniformly(config):
            return Batches(config, dataset)
        loader_cls = get_dataloader(config, "train")
        if config["MODEL_TYPE"] != ModelType.KNOWLEDGE:
            return loader_cls(config, dataset, self._sampler("train"), shuffle=config["shuffle"])
        sampling = config["train_neg_sample_args"]
        tail_sampler = KGSampler(dataset, sampling["distribution"], sampling["alpha"])
        return loader_cls(config, dataset, self._sampler("train"), tail_sampler, shuffle=True)

    def held_out(self, phase: str) -> EvalData | None:
        """Return the data to evaluate on in this `phase`, or `None` if its split is empty."""
        config = self.config
        dataset = self.splits[phase]
        if not len(dataset):
            return None
        ranks_all_items = config["eval_args"]["mode"][phase] == "full"
        is_by_user = not (self._has_sequences and dataset.holds_sequences)
        if is_by_user and ranks_all_items and top_lists_suffice(config):
            return self.ranking(phase)
        if is_by_user and self._has_sequences:  # `join` adds the lists to a general model's batch
            config = _with_values(config, MODEL_TYPE=ModelType.GENERAL, transform=None)
        return get_dataloader(config, phase)(config, dataset, self._sampler(phase), shuffle=False)

    def ranking(self, phase: str) -> FullRanking:
        """Return the split of this `phase` as a ranking of all items, whatever the set mode."""
        known = gather_pairs(*(self.splits[name] for name in self._known_splits(phase)))
        if self.config["repeats"] == "allow" or self.config["repeatable"]:
            known = sp.csr_array(known.shape, dtype=bool)
        return FullRanking.from_split(self.splits[phase], known)

    def _known_splits(self, phase: str) -> list[str]:
        """Return the names of the splits whose items a user has by this phase, its own included."""
        phases = list(self.splits)
        names = phases[: phases.index(phase) + 1]
        if phase == "test" and not self.config["test_masks_valid"]:
            names.remove("valid")
        return names

    def _sampler(self, phase: str) -> Sampler | RepeatableSampler | None:
        """Return RecBole's sampler of negative items for this phase, if it takes any."""
        distribution = self.config[f"{phase}_neg_sample_args"]["distribution"]
        if distribution == "none":
            return None
        # As in RecBole, evaluation takes training's alpha. Unlike there, no later split is counted.
        alpha = self.config["train_neg_sample_args"]["alpha"]
        if alpha == "none":
            alpha = 1.0
        names = self._known_splits(phase)
        if self.config["repeatable"] or (self.config["repeats"] == "allow" and phase != "train"):
            counted = self.splits["train"]
            if distribution == "popularity":
                counted = Splits(**self.splits).merge_into_train(tuple(names)).train
            sampler = RepeatableSampler(list(self.splits), counted, distribution, alpha)
        else:
            sampler = TolerantSampler(
                names, [self.splits[name] for name in names], distribution, alpha
            )
        return sampler.set_phase(phase)
