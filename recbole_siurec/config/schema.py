"""The type and range of every setting. The defaults are in the YAML files."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
)
from typing_extensions import TypedDict

from recbole_siurec.config.data_settings import DataSettings
from recbole_siurec.config.fields import (
    Count,
    Number,
    Positive,
    Section,
    Seed,
    Share,
    Weight,
    Whole,
    as_list,
    lower,
)

METRICS = (
    *("Recall", "MRR", "NDCG", "Hit", "MAP", "Precision", "GAUC", "ItemCoverage"),
    *("AveragePopularity", "GiniIndex", "ShannonEntropy", "TailPercentage"),
    *("AUC", "MAE", "RMSE", "LogLoss"),
)
METRICS_WITHOUT_CUTOFF = ("gauc", "auc", "mae", "rmse", "logloss")
Backend = Literal["auto", "reference", "torch", "numba", "triton"]
# NAC's checkpoints hold places in this list, so a new name goes at its end.
Operator = Literal["self", "sym", "mean", "spread", "sum", "gcn", "two", "high", "fine"]


def _metric(name: str) -> str:
    if name.lower() not in (metric.lower() for metric in METRICS):
        raise ValueError(f"expected one of {', '.join(METRICS)}")
    return name


def _metric_at_cutoff(text: str) -> str:
    name, at, cutoff = text.partition("@")
    if _metric(name).lower() in METRICS_WITHOUT_CUTOFF:
        if at:
            raise ValueError(f"{name} takes no cut-off")
    elif not re.fullmatch(r"[1-9]\d*", cutoff):
        raise ValueError(f"expected a cut-off, as in {name}@10")
    return text


def _devices(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not re.fullmatch(r"(\d+(,\d+)*)?", text):
        raise ValueError("expected a GPU's number")
    return text


class NegativeSampling(TypedDict, total=False):
    distribution: Literal["uniform", "popularity"] | None
    sample_num: Count
    alpha: float
    dynamic: bool
    candidate_num: Whole


class Clipping(TypedDict, total=False):
    max_norm: Positive
    norm_type: float


class MetricSettings(Section):
    """What decides how a model is scored. A search holds these fixed too."""

    metrics: Annotated[
        list[Annotated[str, AfterValidator(_metric)]],
        BeforeValidator(as_list),
        Field(min_length=1),
    ]
    topk: Annotated[list[Count], BeforeValidator(as_list), Field(min_length=1)]
    valid_metric: Annotated[str, AfterValidator(_metric_at_cutoff)]
    valid_metric_bigger: bool
    test_masks_valid: bool
    metric_decimal_place: Whole
    tail_ratio: Positive | None


class MachineSettings(Section):
    """What may differ between a run and its resumption."""

    gpu_id: Annotated[str, BeforeValidator(_devices)]
    use_gpu: bool
    nproc: Count
    world_size: Annotated[int, Number, Field(ge=-1)]
    group_offset: Whole
    ip: str
    port: Annotated[int, Number, Field(ge=1, le=65535)]
    worker: Whole
    state: Annotated[
        Literal["debug", "info", "warning", "error", "critical"], BeforeValidator(lower)
    ]
    checkpoint_dir: str
    show_progress: bool
    check_memory: bool
    eval_batch_size: Count
    loss_decimal_place: Whole
    log_wandb: bool
    wandb_project: str
    save_dataset: bool
    dataset_save_path: str | None
    save_dataloaders: bool
    dataloaders_save_path: str | None


class CommonSettings(DataSettings, MetricSettings, MachineSettings):
    """The settings of every model, RecBole's own included."""

    seed: Seed
    reproducibility: bool
    shuffle: bool
    epochs: Count
    train_batch_size: Count
    learner: Annotated[
        Literal["adam", "adamw", "sgd", "adagrad", "rmsprop", "sparse_adam"],
        BeforeValidator(lower),
    ]
    learning_rate: Positive
    train_neg_sample_args: NegativeSampling | None
    eval_step: Whole
    stopping_step: Whole
    min_steps: Whole | None
    clip_grad_norm: Clipping | None
    weight_decay: Weight
    require_pow: bool
    enable_amp: bool
    enable_scaler: bool
    transform: str | None
    backend: Backend
    refit: bool | Literal["valid"]


class ModelSettings(Section):
    """The settings of this package's models. A model has those that its YAML file lists."""

    embedding_size: Count
    n_layers: Whole
    reg_weight: Weight | None
    max_batches: Count | None
    rate_batch_size: Count | None
    lr_schedule: Literal["constant", "cosine", "plateau"]
    uniformity_rows: Annotated[int, Field(ge=2)] | None
    gamma: Weight
    variant: Literal["full", "FSI", "CSI", "UU", "CW", "AO"]
    reg_form: Literal["table", "batch"]
    alpha_u: Weight | None
    omega: Annotated[list[Weight], BeforeValidator(as_list)] | None
    alpha_factor: Weight | None
    full_alpha_pairs: Count
    initial_alpha_u: Weight
    loss_ranges: Literal["code", "paper"]
    window_steps: Count
    window_batch_size: Annotated[int, Field(ge=2)]
    window_learning_rate: Positive
    margin: Weight
    alpha: Positive
    kg_weight: Weight
    comp_op: Literal["sub", "add", "mult", "ccorr"]
    num_bases: Count
    dropout: Annotated[float, Field(ge=0, lt=1)]
    residual: bool
    interaction_layers: Whole
    cl_weight: Weight
    temperature: Positive
    contrast_rows: Annotated[int, Field(ge=2)] | None
    contrast_layer: Whole
    noise: Weight
    augmentation: Literal["edge", "node", "walk"]
    drop_ratio: Annotated[float, Field(ge=0, lt=1)]
    ib_weight: Weight
    sparsity_weight: Weight
    gate_low: Annotated[float, Field(lt=0, allow_inf_nan=False)]
    gate_high: Annotated[float, Field(gt=1, allow_inf_nan=False)]
    n_intents: Count
    intent_reg_weight: Weight
    bpr_weight: Weight
    alignment_weight: Weight
    uniformity_weight: Weight
    pair_weights: Literal["code", "intended"]
    hop_weight: Weight
    n_prototypes: Count
    prototype_weight: Weight
    item_l2: Positive | None
    user_power: Annotated[float, Number, Field(ge=-2, le=2)] | None
    item_power: Annotated[float, Number, Field(ge=-2, le=2)] | None
    item_dropout: Annotated[float, Number, Field(ge=0, lt=1)] | None
    half_life: Weight | None
    item_solver: Literal["auto", "dense", "iterative"]
    blend: Share | None
    item_trials: Whole
    graph_trials: Whole
    probe_epochs: Count
    search_users: Count
    method: Literal["LR", "DYN", "EXP", "NCE", "PROD", "NDPP"]
    skew_rank: Count
    max_basket_size: Count | None
    negative_ratio: Annotated[float, Number, Field(gt=0, le=100)]
    negative_weight: Share
    ignore_basket: bool
    architecture: Annotated[list[Operator], BeforeValidator(as_list), Field(min_length=1)] | None
    search_rank: Count
    search_steps: Count
    search_rate: Positive
    sparsity: Weight


# A flag for one of these is never read as a number or a list: a folder may be named 2024-10-15.
TEXT_KEYS = {
    *("encoding", "field_separator"),
    *(
        key
        for key, field in CommonSettings.model_fields.items()
        if field.annotation in (str, str | None)
    ),
}
