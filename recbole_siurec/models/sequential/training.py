"""Training FastSASRec's network on plain sequences, without a RecBole data set or validation."""

from typing import Any

import torch

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.config.fields import validate_section
from recbole_siurec.config.text import read_yaml
from recbole_siurec.models.sequential.encoder import SequenceEncoder
from recbole_siurec.models.sequential.network import CausalNetwork
from recbole_siurec.models.sequential.settings import FastSASRecSettings
from recbole_siurec.paths import PROPERTIES
from recbole_siurec.training.schedule import Schedule
from recbole_siurec.training.windows import WindowBatches


def train_encoder(
    sequences: Sequences, n_items: int, *, max_length: int = 50, seed: int = 0, **settings: Any
) -> SequenceEncoder:
    """Train the network on the CPU, and return it in NumPy. Torch's generator is left as it was.

    Args:
        sequences: Each user's or each session's items, oldest first. They count from 1.
        n_items: The number of items, the padding at index 0 included.
        max_length: How many of a sequence's latest items the encoder reads.
        seed: The seed of the weights, the batches, the dropout and the negatives.
        **settings: What differs from FastSASRec's defaults: its own settings, `epochs`,
            `learning_rate` and `train_batch_size`.

    Raises:
        TypeError: A setting is unknown.
    """
    defaults = read_yaml(PROPERTIES / "model" / "FastSASRec.yaml")
    if unknown := settings.keys() - defaults.keys():
        raise TypeError(f"FastSASRec has no setting {', '.join(sorted(unknown))}.")
    values = defaults | settings
    own_settings = validate_section(FastSASRecSettings, values, "FastSASRec")
    schedule = Schedule(own_settings.lr_schedule, values["learning_rate"], values["epochs"])
    batches = WindowBatches(
        sequences, max_length, values["train_batch_size"], own_settings.min_batches
    )
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        network = CausalNetwork(n_items, max_length, own_settings)
        optimizer = torch.optim.Adam(network.parameters(), schedule.peak, fused=True)
        (group,) = optimizer.param_groups
        for epoch in range(schedule.epochs):
            for step, batch in enumerate(batches):
                group["lr"] = schedule.before_step(group["lr"], epoch + step / len(batches))
                optimizer.zero_grad()
                network.loss(*batch).backward()
                optimizer.step()
    return network.to_encoder()
