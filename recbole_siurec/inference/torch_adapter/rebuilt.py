"""A finished run's data set and model, as RecBole's objects."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.utils import init_seed

from recbole_siurec.cached import cached
from recbole_siurec.config.registry import Model
from recbole_siurec.config.settings import trained_splits
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.run_files import RunArrays, RunFiles
from recbole_siurec.recbole_adapter.checkpoint import TENSORS, on_device
from recbole_siurec.recbole_adapter.model_builder import build_config, build_model, model_class
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.archive import corrupt_file_errors


@contextmanager
def own_random_state() -> Iterator[None]:
    """The caller's is put back."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    cudnn = torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.backends.cudnn.benchmark, torch.backends.cudnn.deterministic = cudnn


class Rebuilt:
    def __init__(self, run: RunArrays, device: str = "cpu") -> None:
        self.run = run
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"device: {device!r} cannot be used: {error}") from None

    @cached
    def dataset(self) -> Dataset:
        """The training data, as the model's constructor saw it."""
        settings = self.run.settings.updated({"use_gpu": False, "backend": "auto"}, "load")
        config = build_config(settings)
        config["device"] = self.device
        return Splits.from_values(config, self.run.data).merged(trained_splits(settings)).train

    @cached
    def model(self) -> Any:
        assert isinstance(self.run, RunFiles), "a run in memory brings its model along"
        settings, dataset = self.run.settings, self.dataset
        with own_random_state():  # some constructors sample
            init_seed(settings.training.seed, settings.training.reproducibility)
            model = build_model(model_class(settings.model), dataset.config, dataset)
        weights = self.run.weights.value(TENSORS)
        with corrupt_file_errors(self.run.weights.path, f"does not fit {settings.model.label}"):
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
