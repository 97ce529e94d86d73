"""Global intents: each user and each item as a mix of a few shared vectors."""

import torch
from torch import Tensor


def mix_intents(vectors: Tensor, n_users: int, intents: Tensor) -> Tensor:
    """Return softmax(X C) Cᵀ, which mixes the intents C by their match with each vector.

    Args:
        vectors: X, users above items, shaped (rows, width). The result has the same shape.
        n_users: How many of those rows are users.
        intents: The users' C and the items' C, shaped (2, width, n_intents).
    """
    sides = zip(vectors.tensor_split([n_users]), intents, strict=True)
    return torch.cat([(x @ c).softmax(1) @ c.T for x, c in sides])
