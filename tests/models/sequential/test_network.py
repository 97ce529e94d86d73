"""FastSASRec's network, in torch and in NumPy, against one dense pass over each prefix."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from recbole_siurec.arrays.sequences import Sequences
from recbole_siurec.models.sequential.encoder import SequenceEncoder
from recbole_siurec.models.sequential.network import CausalNetwork
from recbole_siurec.models.sequential.settings import FastSASRecSettings
from recbole_siurec.models.sequential.training import train_encoder
from recbole_siurec.storage import archive
from recbole_siurec.training.windows import WindowBatches

N_ITEMS = 30
MAX_LENGTH = 20
SETTINGS = FastSASRecSettings.model_construct(
    embedding_size=8,
    n_layers=2,
    n_heads=2,
    inner_size=12,
    dropout=0.5,
    temperature=0.2,
    sampled_negatives=7,
)
# These lengths fall into three of the attention's classes, and the last is cut.
LISTS = [np.random.default_rng(n).integers(1, N_ITEMS, n) for n in (3, 18, 1, 9, 8, 12, 3, 27)]


def to_sequences(lists):
    arrays = [np.asarray(items, np.int64) for items in lists]
    return Sequences(np.concatenate(arrays), np.array([len(items) for items in arrays]))


@pytest.fixture
def network():
    torch.manual_seed(0)
    network = CausalNetwork(N_ITEMS, MAX_LENGTH, SETTINGS).eval()
    for parameter in network.parameters():  # so that no norm is the identity
        parameter.data += 0.3 * torch.randn_like(parameter)
    return network


def dense_state(network, items):
    """The state at the last of these items, from torch's own multi-head attention."""
    items = torch.as_tensor(items[-MAX_LENGTH:])
    states = network.input_norm(network.items[items] + network.positions[: len(items)])
    is_future = torch.ones(len(items), len(items), dtype=torch.bool).triu(1)
    for block in network.blocks:
        normed = block.attention_norm(states)
        attended, _ = torch.nn.functional.multi_head_attention_forward(
            *(normed, normed, normed, SETTINGS.embedding_size, SETTINGS.n_heads),
            *(block.attention_in.weight, block.attention_in.bias, None, None, False, 0),
            *(block.attention_out.weight, block.attention_out.bias),
            attn_mask=is_future,
        )
        states = states + attended
        states = states + block.feed_out(block.feed_in(block.feed_norm(states)).relu())
    return normalize(network.output_norm(states))[-1]


def test_one_pass_has_the_loss_and_the_gradients_of_all_prefixes(network):
    lists = [items[-MAX_LENGTH:] for items in LISTS]
    (batch,) = WindowBatches(to_sequences(lists), MAX_LENGTH, 1000)
    torch.manual_seed(1)
    loss = network.loss(*batch)

    torch.manual_seed(1)
    negatives = torch.randint(1, N_ITEMS, (SETTINGS.sampled_negatives,)).tolist()
    terms = []
    for items in lists:
        for step in range(1, len(items)):
            keys = normalize(network.items[[items[step], *negatives]])
            logits = keys @ dense_state(network, items[:step]) / SETTINGS.temperature
            terms.append(-logits.log_softmax(0)[0])
    expected = torch.stack(terms).mean()
    torch.testing.assert_close(loss, expected)
    parameters = list(network.parameters())
    gradients = [torch.autograd.grad(value, parameters) for value in (loss, expected)]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-5)


@torch.no_grad()
def test_torch_and_numpy_give_the_dense_vectors(network):
    expected = torch.stack([dense_state(network, items) for items in LISTS])
    sequences = to_sequences(LISTS)
    table = torch.from_numpy(sequences.padded(MAX_LENGTH))
    torch.testing.assert_close(network.encode(table, table.count_nonzero(1)), expected)

    stored = archive.from_bytes(archive.to_bytes(network.to_encoder().to_stored())).value()
    encoder = SequenceEncoder.from_stored(stored)
    np.testing.assert_allclose(encoder.encode_many(sequences), expected, atol=1e-5)
    np.testing.assert_allclose([encoder.encode(items) for items in LISTS], expected, atol=1e-5)
    np.testing.assert_allclose(encoder.item_vectors, normalize(network.items), atol=1e-6)
    assert not encoder.encode([]).any()
    assert not encoder.encode_many(to_sequences([[], [1]]))[0].any()


@pytest.mark.parametrize("max_length", [1, 4, 26])
def test_an_epoch_foretells_every_step_once(max_length):
    lists = np.split(np.arange(1, 61), [0, 1, 3, 8, 17, 44])
    steps = []
    for items, lengths, next_items in WindowBatches(to_sequences(lists), max_length, 10):
        assert lengths.tolist() == items.count_nonzero(1).tolist()
        assert lengths.max() <= max_length
        steps += zip(items[items > 0].tolist(), next_items[next_items > 0].tolist(), strict=True)
    assert sorted(steps) == [step for items in lists for step in pairwise(items)]


def test_plain_sequences_train_an_encoder_by_their_seed_alone():
    rings = to_sequences(np.arange(start, start + 5) % 12 + 1 for start in range(48))
    small = {"embedding_size": 16, "sampled_negatives": 8, "learning_rate": 0.01, "min_batches": 4}
    state = torch.get_rng_state()
    encoder = train_encoder(rings, 13, epochs=15, dropout=0, **small)
    assert torch.equal(torch.get_rng_state(), state)
    best = [(encoder.item_vectors @ encoder.encode([n, n + 1])).argmax() for n in range(1, 11)]
    assert best == list(range(3, 13))
    first, again, other = (train_encoder(rings, 13, seed=n, epochs=1, **small) for n in (1, 1, 2))
    assert np.array_equal(first.item_vectors, again.item_vectors)
    assert not np.array_equal(first.item_vectors, other.item_vectors)
    with pytest.raises(TypeError, match="no setting width"):
        train_encoder(rings, 13, width=4)
