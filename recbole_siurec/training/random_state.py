"""Every random generator that training draws from, as plain values."""

import random
from typing import Any

import numpy as np
import torch


def _loader_generators(loader: Any) -> list[torch.Generator]:
    """RecBole's loaders shuffle with generators of their own."""
    loaders: list[Any] = [
        loader,
        *(getattr(loader, name, None) for name in ("general_dataloader", "kg_dataloader")),
    ]
    return [each.generator for each in loaders if getattr(each, "generator", None) is not None]


def capture(loader: Any, device: torch.device) -> dict[str, Any]:
    return {
        "python": random.getstate(),
        "numpy": np.random.get_state(),  # noqa: NPY002 (RecBole samples from the global generator)
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state(device) if device.type == "cuda" else None,
        "loaders": [generator.get_state() for generator in _loader_generators(loader)],
    }


def restore(state: dict[str, Any], loader: Any, device: torch.device) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])  # noqa: NPY002
    torch.set_rng_state(state["torch"])
    if device.type == "cuda" and state["cuda"] is not None:
        torch.cuda.set_rng_state(state["cuda"], device)
    for generator, saved in zip(_loader_generators(loader), state["loaders"], strict=False):
        generator.set_state(saved)
