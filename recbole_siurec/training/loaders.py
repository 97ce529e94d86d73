"""What a trainer is given: this package's fast forms where they apply, else RecBole's loaders."""

from functools import cached_property
from typing import Any

from recbole.config import Config
from recbole.data.utils import get_dataloader
from recbole.sampler import KGSampler, RepeatableSampler
from recbole.utils import ModelType

from recbole_siurec.compat import TolerantSampler
from recbole_siurec.data.parts import Parts
from recbole_siurec.evaluation.full_ranking import FullRanking, pairs_of, top_lists_suffice
from recbole_siurec.training.batches import Batches, samples_plainly


class Loaders:
    def __init__(self, config: Config, parts: Parts, ours: bool) -> None:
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
        options = sampling["distribution"], sampling.get("alpha", 1.0)
        if self.config["repeatable"]:
            return RepeatableSampler(list(self.parts), self.parts["train"], *options).set_phase(
                phase
            )
        names = self._known_in(phase)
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
        known = (self.parts[name] for name in self._known_in(phase))
        return FullRanking.of(self.parts[phase], pairs_of(*known))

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
