"""Rebuilding a stored run's model and data set as RecBole's objects."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from recbole.data.dataset import Dataset
from recbole.model.abstract_recommender import AbstractRecommender
from recbole.utils import init_seed

from recbole_siurec.config.settings import trained_splits
from recbole_siurec.errors import InputError
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.recbole_adapter.checkpoint import TORCH_BUILDERS, move_to_device
from recbole_siurec.recbole_adapter.model_builder import (
    build_config,
    build_model,
    model_class,
    model_dataset,
)
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.storage.archive import Archive, corrupt_file_errors


@dataclass(frozen=True)
class TorchModel:
    """A trained model with its data set, without which not every RecBole model can be scored.

    Attributes:
        model: The model, in evaluation mode.
        dataset: The training data.
    """

    model: AbstractRecommender
    dataset: Dataset


@contextmanager
def keep_random_state() -> Iterator[None]:
    """Restore the random generators after the block, and the cuDNN flags that seeding sets."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    benchmark = torch.backends.cudnn.benchmark
    deterministic = torch.backends.cudnn.deterministic
    try:
        with torch.random.fork_rng(range(torch.cuda.device_count())):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
        torch.backends.cudnn.benchmark = benchmark
        torch.backends.cudnn.deterministic = deterministic


def resolve_device(name: str) -> torch.device:
    """Return the torch device called `name`, or raise an `InputError` if it cannot be used."""
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device: {name!r} cannot be used: {error}") from None


def rebuild_model(run: RunArrays, weights: Archive, device_name: str) -> TorchModel:
    """Build a stored run's data set and model again, and load the trained weights.

    Args:
        run: The run's settings and data.
        weights: The run's file of weights.
        device_name: The torch device to put the model on.

    Raises:
        InputError: If the model's code is not at hand, or the weights do not fit it.
    """
    device = resolve_device(device_name)
    dataset = _rebuild_dataset(run, device)
    config = dataset.config
    settings = run.settings
    with keep_random_state():  # some constructors sample
        init_seed(settings.training.seed, settings.training.reproducibility)
        model = build_model(model_class(settings.model), config, model_dataset(config, dataset))
    stored = weights.value(TORCH_BUILDERS)
    with corrupt_file_errors(weights.path, f"does not fit {settings.model.label}"):
        model.load_state_dict(stored["state_dict"])
        model.load_other_parameter(move_to_device(stored["other_parameter"], device))
    return TorchModel(model.eval(), dataset)


def _rebuild_dataset(run: RunArrays, device: torch.device) -> Dataset:
    # The machine that trained the run may have had another device and other kernels.
    settings = run.settings.with_layer({"use_gpu": False, "backend": "auto"}, "load")
    config = build_config(settings)
    config["device"] = device
    return Splits.from_run_data(config, run.data).merge_into_train(trained_splits(settings)).train
