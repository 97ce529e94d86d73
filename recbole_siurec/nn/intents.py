"""Global intents: each user and each item as a mix of a few shared vectors."""

import torch
from torch import Tensor


def by_intent(x: Tensor, n_users: int, intents: Tensor) -> Tensor:
    """`x` has its users first. `intents` is 2 x width x count, the users' and the items'."""
    sides = zip(x.tensor_split([n_users]), intents, strict=True)
    return torch.cat([(side @ own).softmax(1) @ own.T for side, own in sides])
