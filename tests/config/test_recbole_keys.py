"""The keys that RecBole's source reads either work or are refused."""

import re
from pathlib import Path

import pytest
import torch

import recbole_siurec
from recbole_siurec import InputError
from recbole_siurec.commands.unused_settings import find_unused_settings
from recbole_siurec.config.flags import parse_flags
from recbole_siurec.config.settings import resolve
from recbole_siurec.paths import recbole_root
from recbole_siurec.recbole_adapter.model_builder import build_config
from recbole_siurec.storage.folder import Manifest
from tests.helpers import EXACT, assemble, prepare

SEQUENCES = {"train_neg_sample_args": None, "MAX_ITEM_LIST_LENGTH": 10}
TRANSFORMER = SEQUENCES | {"hidden_size": 4, "inner_size": 4, "n_layers": 1}


@pytest.mark.parametrize("require_pow", [True, False])
def test_lightgcn_has_recboles_loss_under_either_require_pow(planted, require_pow):
    flags = EXACT | {"require_pow": require_pow, "reg_weight": 0.5, "n_layers": 2}
    stock = assemble("recbole.LightGCN", planted, **flags).model
    training = assemble("LightGCN", planted, backend="torch", **flags)
    model = training.model
    batch = next(iter(training.train_data))
    model.table.data = stock.get_ego_embeddings().detach()
    loss = model.calculate_loss(batch)
    expected = stock.calculate_loss(batch).sum()
    torch.testing.assert_close(loss, expected)
    gradient = torch.cat(torch.autograd.grad(expected, [*stock.parameters()]))
    torch.testing.assert_close(torch.autograd.grad(loss, model.table)[0], gradient)


def test_a_folder_from_before_require_pow_worked_keeps_its_squares():
    def resumed_with(chosen_keys):
        stored = {"model": "LightGCN", "settings": {"require_pow": False}, "given": chosen_keys}
        manifest = Manifest(format_version=1, fingerprint="", dataset="x", **stored)
        return build_config(resolve(None, None, stored=manifest)[0].complete())["require_pow"]

    assert (resumed_with([]), resumed_with(["require_pow"])) == (True, False)


@pytest.mark.recbole_internals
def test_every_key_that_a_transform_reads_is_known():
    source = (recbole_root() / "data" / "transform.py").read_text()
    read = set(re.findall(r'config\["([a-z_]+)"\]', source))
    assert "eta" in read
    assert read <= resolve("SASRec", "x")[0].known_keys()


def test_a_transform_gets_its_parameter(planted):
    flags = TRANSFORMER | {"transform": "crop_itemseq", "eta": 0.5}
    batch = next(iter(assemble("SASRec", planted, **flags).train_data))
    assert torch.equal(batch["Crop_item_id_listitem_length"], batch["item_length"] // 2)
    assert find_unused_settings(*prepare("SASRec", planted, **flags)).keys() == {"transform", "eta"}
    masking = TRANSFORMER | {"mask_ratio": 0.5, "ft_ratio": 0.1}
    assert not find_unused_settings(*prepare("BERT4Rec", planted, **masking))


@pytest.mark.parametrize(
    ("model", "flags", "told"),
    [
        ("SASRec", {"transform": "crop_itemseq"}, "needs eta"),
        ("SASRec", {"transform": "reorder_itemseq", "beta": 2}, "beta cannot be"),
        ("SASRec", {"transform": "crop_item_seq"}, "Did you mean crop_itemseq"),
        ("SASRec", {"transform": "user_defined"}, "class of yours"),
        ("SASRec", {"gamma": 0.5}, "gamma is not a setting of SASRec"),
        ("BERT4Rec", {"transform": None}, "needs mask_itemseq"),
        ("BERT4Rec", {"mask_ratio": 0.01}, "no item would be masked"),
        ("BPR", {"transform": "mask_itemseq"}, "for sequences"),
        ("SIURec", {"transform": "inverse_itemseq"}, "for sequences"),
        ("Pop", {"device": "cpu"}, "Did you mean use_gpu"),
    ],
)
def test_a_key_that_cannot_work_is_refused(model, flags, told):
    with pytest.raises(InputError, match=told):
        resolve(model, "x", flags=flags)[0].complete()


def test_inherited_and_hyphenated_keys_are_known():
    settings, _ = resolve("LDiffRec", "x", flags=parse_flags(["--norm", "--time-aware"]))
    assert (settings["norm"], settings["time-aware"]) == (True, True)


def test_a_key_that_a_stock_model_lists_and_never_reads_is_told(planted):
    assert "embedding_size" in find_unused_settings(*prepare("DMF", planted, embedding_size=5))


def test_a_pretrained_file_is_written_and_read_without_pickles(planted, caplog):
    caplog.set_level("INFO")
    stage = {"pretrain_epochs": 1, "save_step": 1, "mlp_hidden_size": [8], "latent_dimension": 4}
    recbole_siurec.run("RaCT", planted, output="first", metrics_k=5, **stage)
    (file,) = Path("saved").glob("*.pth")
    stage |= {"train_stage": "critic_pretrain", "pre_model_path": str(file)}
    weights = assemble("RaCT", planted, **stage).model.encoder[0].weight
    assert torch.equal(weights, recbole_siurec.load("first").model.encoder[0].weight)


@pytest.mark.recbole_internals
def test_kd_dagfm_never_evaluates_its_teacher(planted):
    flags = {"threshold": {"rating": 4}, "load_col": {"inter": ["user_id", "item_id", "rating"]}}
    teacher = assemble("KD_DAGFM", planted, teacher="CIN", **flags).model.teacher_network
    assert type(teacher).__name__ == "CIN"
    with pytest.raises(InputError, match="expected CrossNet or CIN"):
        assemble("KD_DAGFM", planted, teacher="open('evaluated', 'w')", **flags)
    assert not Path("evaluated").exists()
