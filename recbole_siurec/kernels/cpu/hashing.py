"""Random bits as a hash of a seed and a position.

Unlike a generator, a hash vectorises, and gives the same bits on any number of threads. The mixing
constants are those of MurmurHash3's last step.
"""

import numpy as np
import torch

from recbole_siurec.kernels.cpu.jit import inlined

N_HASHES = 2**32
GOLDEN_RATIO = 0x9E3779B1
FIRST_SHIFT = 16
FIRST_MIX = 0x85EBCA6B
SECOND_SHIFT = 13
SECOND_MIX = 0xC2B2AE35

_u32 = np.uint32  # Numba widens each result to 64 bits, so each is cut back.


def draw_seed() -> int:
    """Return a seed from torch's generator, so that a seeded run repeats."""
    return int(torch.randint(N_HASHES, ()))


@inlined
def hash_position(seed: int, position: int) -> np.uint32:
    """Return 32 random bits for this `position` under this `seed`."""
    bits = _u32(_u32(_u32(position) * _u32(GOLDEN_RATIO)) + _u32(seed))
    bits = _u32(_u32(bits ^ (bits >> _u32(FIRST_SHIFT))) * _u32(FIRST_MIX))
    return _u32(_u32(bits ^ (bits >> _u32(SECOND_SHIFT))) * _u32(SECOND_MIX))
