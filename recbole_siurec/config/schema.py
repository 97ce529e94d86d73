"""The type and range of the settings that models share. The defaults are in the YAML files."""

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
    Fraction,
    Number,
    Positive,
    Section,
    Seed,
    SeveralRows,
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
METRICS_OF_LABELS = ("auc", "mae", "rmse", "logloss")
METRICS_WITHOUT_CUTOFF = ("gauc", *METRICS_OF_LABELS)
Backend = Literal["auto", "reference", "torch", "numba", "triton"]
RateSchedule = Literal["constant", "cosine", "plateau"]


def _metric(name: str) -> str:
    if name.lower() not in (metric.lower() for metric in METRICS):
        raise ValueError(f"expected one of {', '.join(METRICS)}")
    return name


def metric_at_cutoff(text: str) -> str:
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
    valid_metric: Annotated[str, AfterValidator(metric_at_cutoff)]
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
    tensorboard: str | None
    log_wandb: bool
    wandb_project: str
    save_dataset: bool
    dataset_save_path: str | None
    save_dataloaders: bool
    dataloaders_save_path: str | None


class TrainingSettings(Section):
    seed: Seed
    reproducibility: bool
    shuffle: bool
    epochs: Whole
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


class CommonSettings(DataSettings, MetricSettings, MachineSettings, TrainingSettings):
    """The settings of every model, RecBole's own included."""


class ScheduleSettings(Section):
    """How batches, rates and the end follow the data. A model inherits these keys."""

    lr_schedule: RateSchedule = "constant"
    max_batches: Count | None = None
    rate_batch_size: Count | None = None
    draw_users: bool = Field(False, json_schema_extra={"before_it_existed": False})
    min_gain: Fraction | None = Field(None, json_schema_extra={"before_it_existed": None})
    valid_users: Count | None = Field(None, json_schema_extra={"before_it_existed": None})


class ContrastSettings(Section):
    """The keys of a contrastive loss term."""

    cl_weight: Weight = 0.1
    temperature: Positive = 0.2
    contrast_rows: SeveralRows | None = 2048


# A flag for one of these is never read as a number or a list: a folder may be named 2024-10-15.
TEXT_KEYS = {
    *("encoding", "field_separator"),
    *(
        key
        for key, field in CommonSettings.model_fields.items()
        if field.annotation in (str, str | None)
    ),
}
