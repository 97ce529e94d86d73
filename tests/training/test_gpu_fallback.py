"""A GPU that torch lists and cannot use. The errors are those of a CUDA build of torch."""

from unittest.mock import Mock

import pytest
import torch
from recbole.config import Config
from recbole.utils import get_environment

import recbole_siurec
from recbole_siurec import InputError, devices
from recbole_siurec.training.distributed.placement import Placement, join_group

NO_KERNELS = RuntimeError("CUDA error: no kernel image is available for execution on the device")
TAKEN = RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable\nAdvice.")


@pytest.fixture
def gpu(monkeypatch):
    """Two GPUs are listed. Set `side_effect` to have a launch fail."""
    launch = Mock()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    monkeypatch.setattr(devices, "_compute_on", launch)
    devices._works.cache_clear()
    yield launch
    devices._works.cache_clear()


def test_the_trial_computation_runs_and_draws_nothing():
    before = torch.get_rng_state()
    devices._compute_on(torch.device("cpu"))
    assert torch.equal(torch.get_rng_state(), before)


def test_a_run_trains_on_the_cpu_and_says_so_once(gpu, planted, caplog):
    flags = {"epochs": 1, "enable_scaler": True}
    expected = recbole_siurec.run("BPR", planted, use_gpu=False, **flags)
    assert not gpu.called
    gpu.side_effect = NO_KERNELS
    assert recbole_siurec.run("BPR", planted, **flags)["test"] == expected["test"]
    assert caplog.text.count("the CPU takes over: CUDA error: no kernel image") == 1


def test_only_the_gpu_that_fails_is_given_up(gpu):
    gpu.side_effect = [NO_KERNELS, None]
    assert [str(devices.training_device(True, n)) for n in (0, 1)] == ["cpu", "cuda:1"]


@pytest.mark.parametrize("error", [TAKEN, torch.cuda.DeferredCudaCallError("failed lazily")])
def test_cuda_that_cannot_start_is_hidden_from_the_optimisers(gpu, error):
    gpu.side_effect = torch.cuda.current_stream.side_effect = error
    assert devices.training_device(True, 0).type == "cpu"
    assert not torch.cuda.is_available()


@pytest.mark.parametrize("model", ["BPR", "SIURec"])
def test_recboles_config_falls_back_too(gpu, model):
    recbole_siurec.register()
    assert Config(model, "x", config_dict={"use_gpu": False})["device"].type == "cpu"
    assert Config(model, "x")["device"].type == "cuda"
    devices._works.cache_clear()
    gpu.side_effect = NO_KERNELS
    config = Config(model, "x")
    assert config["device"].type == "cpu"
    get_environment(config)  # it would ask CUDA about the CPU


def test_a_rank_does_not_join_gpus_from_the_cpu(gpu, tmp_path):
    gpu.side_effect = NO_KERNELS
    placement = Placement(
        rank=1,
        world_size=2,
        gpu=1,
        n_threads=1,
        ip="127.0.0.1",
        port=0,
        store_file=tmp_path / "store",
    )
    with pytest.raises(InputError, match="GPU 1 does not"):
        join_group(placement)
