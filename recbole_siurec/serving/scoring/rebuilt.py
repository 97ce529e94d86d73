"""A finished run's data set and model, as RecBole's objects."""

from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from recbole.data.dataset import Dataset
from recbole.utils import init_seed

from recbole_siurec.config.catalog import Model
from recbole_siurec.config.settings import trained_parts
from recbole_siurec.data.parts import Parts
from recbole_siurec.errors import InputError
from recbole_siurec.models.registry import build_config, build_model, model_class
from recbole_siurec.serving.run_files import RunArrays, RunFiles
from recbole_siurec.storage.archive import blaming
from recbole_siurec.storage.checkpoint import TENSORS, on_device


class Rebuilt:
    def __init__(self, run: RunArrays, device: str = "cpu") -> None:
        self.run = run
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device: {device!r} cannot be used: {error}") from None

    @cached_property
    def dataset(self) -> Dataset:
        """The training data, as the model's constructor saw it."""
        settings = self.run.settings.updated({"use_gpu": False, "backend": "auto"}, "load")
        config = build_config(settings)
        config["device"] = self.device
        return Parts.from_values(config, self.run.data).merged(trained_parts(settings)).train

    @cached_property
    def model(self) -> Any:
        assert isinstance(self.run, RunFiles), "a run in memory brings its model along"
        settings, dataset = self.run.settings, self.dataset
        # Some constructors sample.
        init_seed(settings.training.seed, settings.training.reproducibility)
        model = build_model(model_class(settings.model), dataset.config, dataset)
        weights = self.run.weights.value(TENSORS)
        with blaming(self.run.weights.path, f"does not fit {settings.model.label}"):
            model.load_state_dict(weights["state_dict"])
            model.load_other_parameter(on_device(weights["other_parameter"], self.device))
        return model.eval()


class StoredRun(Rebuilt):
    """A folder's arrays and its rebuilt model in one, for looking at a run."""

    def __init__(self, folder: Path, device: str, model: Model | None = None) -> None:
        super().__init__(RunFiles(folder, model), device)
        self.vectors = [torch.from_numpy(x).to(self.device) for x in self.run.vectors or ()] or None

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["run"], name)
