"""What a trainer is given: this package's fast forms where they apply, else RecBole's loaders."""

import copy
from functools import cached_property
from typing import Any

import scipy.sparse as sp
import torch
from recbole.config import Config
from recbole.data.dataloader import KnowledgeBasedDataLoader
from recbole.data.interaction import Interaction
from recbole.data.utils import get_dataloader
from recbole.sampler import KGSampler, RepeatableSampler
from recbole.utils import KGDataLoaderState, ModelType

from recbole_siurec.base.recommender import PluginRecommender, VectorRecommender
from recbole_siurec.evaluation.full_ranking import FullRanking, pairs_of, top_lists_suffice
from recbole_siurec.recbole_adapter import TolerantSampler
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training.batches import Batches, batch_size, samples_plainly


def paced(config: Config, loader: Any) -> tuple[Any, int]:
    """RecBole's training loader with the batches that `max_batches` asks for, and their size."""
    with_triples = isinstance(loader, KnowledgeBasedDataLoader)
    pairs = loader.general_dataloader if with_triples else loader
    size = batch_size(config, len(pairs._dataset) * pairs.times)
    if size != config["train_batch_size"]:
        grown = copy.copy(config)
        grown.final_config_dict = config.final_config_dict | {"train_batch_size": size}
        samplers = [pairs._sampler, *([loader.kg_dataloader._sampler] if with_triples else [])]
        loader = type(loader)(grown, pairs._dataset, *samplers, shuffle=pairs.shuffle)
    if with_triples:
        loader.set_mode(KGDataLoaderState.RSKG)
    return loader, size


class CandidateScorer:
    """Stands in for the model where RecBole's loader picks dynamic negatives.

    The loader calls `train()` at every batch, which our models take for the start of an epoch.
    """

    def __init__(self, model: Any, device: torch.device | None = None) -> None:
        self.model, self.device = model, device or model.place.device

    def train(self, mode: bool = True) -> None:
        if not isinstance(self.model, PluginRecommender):
            self.model.train(mode)

    def eval(self) -> None:
        self.train(False)

    @torch.no_grad()
    def predict(self, interaction: Interaction) -> torch.Tensor:
        scores = self.model.predict(interaction)
        for part in self.model.modules():
            if isinstance(part, VectorRecommender):
                part._vectors = None  # the next step changes them
        return scores.cpu()  # the loader's candidates are there


class Loaders:
    def __init__(self, config: Config, parts: Splits, ours: bool) -> None:
        self.config, self.ours = config, ours
        self.parts = {name: part.copy(part.inter_feat[:]) for name, part in parts.named().items()}
        for part in self.parts.values():
            part.config = config

    def _known_in(self, phase: str) -> list[str]:
        """The parts whose items a user has by this phase."""
        skips_valid = phase == "test" and not self.config["test_masks_valid"]
        names = list(self.parts)
        return [
            name
            for name in names[: names.index(phase) + 1]
            if not (skips_valid and name == "valid")
        ]

    def _sampler(self, phase: str) -> Any:
        sampling = self.config[f"{phase}_neg_sample_args"]
        if sampling["distribution"] == "none":
            return None
        # As in RecBole, evaluation takes training's alpha. Unlike there, no later part is counted.
        alpha = self.config["train_neg_sample_args"]["alpha"]
        options = sampling["distribution"], 1.0 if alpha == "none" else alpha
        names = self._known_in(phase)
        if self.config["repeatable"] or (self.config["repeats"] == "allow" and phase != "train"):
            counted = self.parts["train"]
            if sampling["distribution"] == "popularity":
                counted = Splits(**self.parts).merged(tuple(names)).train
            return RepeatableSampler(list(self.parts), counted, *options).set_phase(phase)
        return TolerantSampler(names, [self.parts[name] for name in names], *options).set_phase(
            phase
        )

    @cached_property
    def train(self) -> Any:
        config, dataset = self.config, self.parts["train"]
        if self.ours and samples_plainly(config):
            return Batches(config, dataset)
        loader = get_dataloader(config, "train")
        if config["MODEL_TYPE"] != ModelType.KNOWLEDGE:
            return loader(config, dataset, self._sampler("train"), shuffle=config["shuffle"])
        sampling = config["train_neg_sample_args"]
        triples = KGSampler(dataset, sampling["distribution"], sampling["alpha"])
        return loader(config, dataset, self._sampler("train"), triples, shuffle=True)

    def ranking(self, phase: str) -> FullRanking:
        known = pairs_of(*(self.parts[name] for name in self._known_in(phase)))
        if self.config["repeats"] == "allow":
            known = sp.csr_array(known.shape, dtype=bool)
        return FullRanking.of(self.parts[phase], known)

    def held_out(self, phase: str) -> Any:
        config, dataset = self.config, self.parts[phase]
        if not len(dataset):
            return None
        if (
            config["eval_args"]["mode"][phase] == "full"
            and top_lists_suffice(config)
            and not config["repeatable"]
        ):
            return self.ranking(phase)
        return get_dataloader(config, phase)(config, dataset, self._sampler(phase), shuffle=False)
