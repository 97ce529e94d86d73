"""The state of every random generator that training draws from, as plain values."""

import random
from typing import Any, TypedDict

import numpy as np
import torch
from torch import Tensor

from recbole_siurec.training.interfaces import BatchSource


class RandomState(TypedDict):
    """The generators' states, under the keys that a checkpoint stores.

    Attributes:
        python: The state of the module `random`.
        numpy: The state of NumPy's global generator, from which RecBole samples.
        torch: The state of torch's generator on the CPU.
        cuda: The state of torch's generator on the GPU, if training runs on one.
        loaders: The states of the generators with which RecBole's loaders shuffle.
    """

    python: tuple[Any, ...]
    numpy: tuple[Any, ...] | dict[str, Any]
    torch: Tensor
    cuda: Tensor | None
    loaders: list[Tensor]


def _loader_generators(batches: BatchSource | None) -> list[torch.Generator]:
    # A loader for a knowledge graph holds two others.
    inner_loaders = [
        getattr(batches, name, None) for name in ("general_dataloader", "kg_dataloader")
    ]
    generators = [getattr(loader, "generator", None) for loader in (batches, *inner_loaders)]
    return [generator for generator in generators if generator is not None]


def capture(batches: BatchSource | None, device: torch.device) -> RandomState:
    """Return the present state, for a training over these `batches` on this `device`."""
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),  # noqa: NPY002
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "loaders": [generator.get_state() for generator in _loader_generators(batches)],
    }


def restore(state: RandomState, batches: BatchSource | None, device: torch.device) -> None:
    """Put every generator back.

    Args:
        state: What `capture` returned, perhaps on another device.
        batches: The batches of the training that goes on.
        device: Its device.
    """
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])  # noqa: NPY002
    torch.set_rng_state(state["torch"])
    if device.type == "cuda" and state["cuda"] is not None:
        torch.cuda.set_rng_state(state["cuda"], device)
    for generator, saved in zip(_loader_generators(batches), state["loaders"], strict=False):
        generator.set_state(saved)
