"""What only a real GPU can show. `make gpu-check` runs these."""

import pytest
import torch

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.config.registry import builtin_models
from recbole_siurec.devices import in_fixed_order
from recbole_siurec.training import LoopTrainer
from tests.helpers import BRIEF, FITTED, SEQUENTIAL, SMALL, assemble, known_to, scores_of

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TRAINED = sorted(builtin_models().keys() - FITTED - SEQUENTIAL)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("name", [name for name in TRAINED if name != "DPP"])
def test_a_step_takes_triton_and_never_waits(name, fixed, planted):
    training = assemble(name, planted, epochs=1, **known_to(name, SMALL | BRIEF))
    training.fit()
    training.model.train()
    batch = next(iter(training.train_data))
    training.trainer._step(batch, 1)  # SGL draws its graphs
    torch.cuda.set_sync_debug_mode("error")
    try:
        with in_fixed_order(training.trainer.device, fixed):
            losses = training.trainer._step(batch, 1)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert losses.is_cuda
    assert training.model.kernels.name == "triton"


@pytest.mark.parametrize("name", ["SIURec", "LightGCN", "SGL", "CompGCN", "BPR"])
def test_a_seed_gives_the_same_bits_on_real_data(name):
    def trained():
        training = assemble(name, "ml-100k", epochs=1, **known_to(name, {"window_steps": 2}))
        training.fit()
        return scores_of(training.model)

    assert torch.equal(trained(), trained())
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("name", ["LightGCN", "BPR"])
def test_dynamic_negatives_train(name, planted):
    quick = {"epochs": 15, "learning_rate": 0.03, "train_batch_size": 256}
    training = assemble(name, planted, train_neg_sample_args={"dynamic": True}, **quick, **SMALL)
    assert training.fit()["recall@10"] > 0.4


@pytest.mark.parametrize("starts_on_gpu", [False, True])
def test_a_run_resumes_and_loads_on_the_other_device(starts_on_gpu, planted, monkeypatch):
    options = SMALL | {"epochs": 4, "window_steps": 2, "output": "run"}
    run_epoch = LoopTrainer._run_epoch

    def interrupted(trainer, *arguments):
        if trainer.start_epoch == 2:
            raise KeyboardInterrupt
        return run_epoch(trainer, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(LoopTrainer, "_run_epoch", interrupted)
        with pytest.raises(KeyboardInterrupt):
            recbole_siurec.run("SIURec", planted, use_gpu=starts_on_gpu, **options)
    result = recbole_siurec.run(
        "SIURec", planted, use_gpu=not starts_on_gpu, resume=True, **options
    )
    assert result["epochs_run"] == 4
    assert result["backend"] == ("numba" if starts_on_gpu else "triton")
    on_cpu = recbole_siurec.load("run", device="cpu")
    on_gpu = recbole_siurec.load("run", device="cuda")
    users = on_cpu.user_ids[:20]
    assert (
        on_cpu.recommend(users)["item_id"].tolist() == on_gpu.recommend(users)["item_id"].tolist()
    )


def test_a_run_too_large_for_the_gpu_is_refused(planted):
    with pytest.raises(InputError, match="of the GPU's memory"):
        assemble("LightGCN", planted, embedding_size=10**9)
