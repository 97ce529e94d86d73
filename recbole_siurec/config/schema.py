"""The type, range and description of the settings that models share.

The defaults are in RecBole's YAML files and in `properties/`.
"""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field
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
    to_lower_case,
)

METRICS = (
    "Recall",
    "MRR",
    "NDCG",
    "Hit",
    "MAP",
    "Precision",
    "GAUC",
    "ItemCoverage",
    "AveragePopularity",
    "GiniIndex",
    "ShannonEntropy",
    "TailPercentage",
    "AUC",
    "MAE",
    "RMSE",
    "LogLoss",
)
METRICS_OF_LABELS = ("auc", "mae", "rmse", "logloss")
METRICS_WITHOUT_CUTOFF = ("gauc", *METRICS_OF_LABELS)


def _check_metric(name: str) -> str:
    if name.lower() not in (metric.lower() for metric in METRICS):
        raise ValueError(f"expected one of {', '.join(METRICS)}")
    return name


def check_metric_at_cutoff(text: str) -> str:
    """Return `text` if it is a metric such as `NDCG@10` or `AUC`, and else raise `ValueError`."""
    name, at_sign, cutoff = text.partition("@")
    _check_metric(name)
    if name.lower() in METRICS_WITHOUT_CUTOFF:
        if at_sign:
            raise ValueError(f"{name} takes no cut-off")
    elif not re.fullmatch(r"[1-9]\d*", cutoff):
        raise ValueError(f"expected a cut-off, as in {name}@10")
    return text


def _check_gpu_ids(value: object) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not re.fullmatch(r"(\d+(,\d+)*)?", text):
        raise ValueError("expected a GPU's number")
    return text


Backend = Literal["auto", "reference", "torch", "numba", "triton"]
RateSchedule = Literal["constant", "cosine", "plateau"]
Metric = Annotated[str, AfterValidator(_check_metric)]
LogLevel = Literal["debug", "info", "warning", "error", "critical"]
Optimiser = Literal["adam", "adamw", "sgd", "adagrad", "rmsprop", "sparse_adam"]


class NegativeSampling(TypedDict, total=False):
    """RecBole's `train_neg_sample_args`."""

    distribution: Literal["uniform", "popularity"] | None
    sample_num: Count
    alpha: float
    dynamic: bool
    candidate_num: Whole


class Clipping(TypedDict, total=False):
    """RecBole's `clip_grad_norm`: the arguments of torch's `clip_grad_norm_`."""

    max_norm: Positive
    norm_type: float


class MetricSettings(Section):
    """How a model is scored. A search holds these fixed."""

    metrics: Annotated[list[Metric], BeforeValidator(as_list), Field(min_length=1)] = Field(
        description=f"These metrics are computed, out of {', '.join(METRICS)}."
    )
    topk: Annotated[list[Count], BeforeValidator(as_list), Field(min_length=1)] = Field(
        description="Lists are scored at these lengths."
    )
    valid_metric: Annotated[str, AfterValidator(check_metric_at_cutoff)] = Field(
        description="This metric chooses the best epoch and the best trial."
    )
    valid_metric_bigger: bool = Field(
        description="This key of RecBole's has no effect, as each metric knows which way is better."
    )
    test_masks_valid: bool = Field(
        description="Whether a user's validation items are hidden when ranking for the test."
    )
    metric_decimal_place: Whole = Field(description="Metrics are rounded to this many decimals.")
    tail_ratio: Positive | None = Field(
        description="TailPercentage counts this share of the least popular items as the tail; "
        "above 1, the items with at most this many rows."
    )


class MachineSettings(Section):
    """Where a run computes, and what it logs. These may differ between a run and its resumption."""

    gpu_id: Annotated[str, BeforeValidator(_check_gpu_ids)] = Field(
        description="This GPU is used, or these GPUs by several processes, as in 0,1. They are "
        "counted among those that CUDA_VISIBLE_DEVICES leaves visible."
    )
    use_gpu: bool = Field(
        description="Whether a GPU is used if there is one that works. If it fails a small trial, "
        "a warning gives the reason and the CPU takes over. A run resumes and loads on any device."
    )
    nproc: Count = Field(
        description="This many processes on this machine share the training. Each holds the whole "
        "graph and takes a share of every batch, so this pays only where the batch's work "
        "dominates, as in SGL, and not for SIURec or LightGCN. To use more cores, raise "
        "OMP_NUM_THREADS."
    )
    world_size: Annotated[int, Number, Field(ge=-1)] = Field(
        description="This many processes on all machines share the training. -1 takes nproc."
    )
    group_offset: Whole = Field(
        description="This machine's first process has this rank. The machine with 0 keeps the run. "
        "The others need no data, and write nothing."
    )
    ip: str = Field(description="Several machines meet at this address of the first one.")
    port: Annotated[int, Number, Field(ge=1, le=65535)] = Field(
        description="Several machines meet at this port. The processes trust one another, so keep "
        "it on a private network."
    )
    worker: Whole = Field(description="RecBole's data loaders use this many worker processes.")
    state: Annotated[LogLevel, BeforeValidator(to_lower_case)] = Field(
        description="Messages are shown from this level on, such as info, warning or error."
    )
    checkpoint_dir: str = Field(description="Without --output, the run gets a folder in this one.")
    show_progress: bool = Field(description="Whether a progress bar is shown.")
    check_memory: bool = Field(
        description="Whether a run is refused if its estimate exceeds the free memory. That is the "
        "GPU's, or the machine's, or what the tightest container has left. For RecBole's own "
        "models the estimate is only a lower bound."
    )
    eval_batch_size: Count = Field(
        description="RecBole's evaluation scores about this many user-item pairs at a time."
    )
    loss_decimal_place: Whole = Field(description="Losses are logged with this many decimals.")
    tensorboard: str | None = Field(
        description="Every loss term and metric is written into this folder, for TensorBoard. "
        "Each run and trial gets a folder there, with keys under loss/, valid/, best_valid/ and "
        "test/."
    )
    log_wandb: bool = Field(
        description="Whether each training is logged to Weights & Biases, as a run named like "
        "SIURec-ml-100k. It has the loss terms under train/, validation under valid/, and the test "
        "under eval/. The runs of one search or benchmark form a group. Baselines, probes and "
        "refits are not logged. A run that your program has open is left alone, except a sweep's."
    )
    wandb_project: str = Field(description="Weights & Biases files the runs under this project.")
    save_dataset: bool = Field(
        description="This key of RecBole's has no effect, as its cached data set is a pickle."
    )
    dataset_save_path: str | None = Field(description="Like save_dataset, this has no effect.")
    save_dataloaders: bool = Field(
        description="This key of RecBole's has no effect, as its cached loaders are a pickle."
    )
    dataloaders_save_path: str | None = Field(
        description="Like save_dataloaders, this has no effect."
    )


class TrainingSettings(Section):
    """How any model is trained."""

    seed: Seed = Field(description="This seed drives the model and the sampler.")
    reproducibility: bool = Field(
        description="Whether a GPU keeps to algorithms that give the same result every time."
    )
    shuffle: bool = Field(description="Whether the training rows are shuffled for each epoch.")
    epochs: Whole = Field(
        description="Training runs at most this many epochs. 0 evaluates the untrained model."
    )
    train_batch_size: Count = Field(description="A training step takes this many rows.")
    learner: Annotated[Optimiser, BeforeValidator(to_lower_case)] = Field(
        description="The optimiser is adam, adamw, sgd, adagrad, rmsprop or sparse_adam."
    )
    learning_rate: Positive = Field(description="The optimiser takes steps of this size.")
    train_neg_sample_args: NegativeSampling | None = Field(
        description="Its inner keys say how negative items are drawn: distribution (uniform, or "
        "popularity to the power alpha), sample_num for each row, and dynamic, which takes the "
        "best of candidate_num. That is 8 unless you set it. Popularity counts only the training "
        "rows, where RecBole's own scripts count the held-out rows too."
    )
    eval_step: Whole = Field(
        description="The model is validated after every so many epochs. 0 never validates it."
    )
    stopping_step: Whole = Field(
        description="Training stops after more than this many validations without a new best."
    )
    min_steps: Whole | None = Field(
        description="Early stopping waits for this many steps. Empty leaves it to the trainer: "
        "SIURec stays near chance for long at a low rate, and waits 3 / learning_rate steps."
    )
    clip_grad_norm: Clipping | None = Field(
        description="Gradients are clipped to a norm, as in --clip_grad_norm.max_norm=5."
    )
    weight_decay: Weight = Field(description="The optimiser decays all parameters by this factor.")
    require_pow: bool = Field(
        description="Whether the L2 term of LightGCN and its like takes squared norms."
    )
    enable_amp: bool = Field(
        description="Whether training uses mixed precision. On a CPU, this package's models then "
        "gather their layers from bfloat16. Sums, parameters and scores stay in float32, and "
        "resuming stays exact."
    )
    enable_scaler: bool = Field(
        description="Whether RecBole's models scale their gradients under enable_amp on a GPU. It "
        "has no effect on this package's models."
    )
    transform: str | None = Field(
        description="This adds fields to each batch of a sequential model. BERT4Rec needs "
        "mask_itemseq and SHAN inverse_itemseq, while crop_itemseq and reorder_itemseq are for a "
        "model of your own. FastSASRec takes none."
    )
    backend: Backend = Field(
        description="The kernels are numba, triton, torch or reference, which is the slow form "
        "that the others are tested against. auto takes numba on a CPU, triton on an NVIDIA GPU, "
        "and otherwise torch. Tables wider than 4,096, or than 256 under triton, take torch."
    )
    refit: bool | Literal["valid"] = Field(
        description="Whether the model is trained again on all the data, or with valid on train "
        "and valid. The metrics stay those of the first training, except that with valid the test "
        "is that of the second."
    )


class CommonSettings(DataSettings, MetricSettings, MachineSettings, TrainingSettings):
    """The settings of every model, RecBole's own included."""


class ScheduleSettings(Section):
    """How batches, rates and the end of training follow the data. A model inherits these keys."""

    lr_schedule: RateSchedule = Field(
        "constant",
        description="The learning rate is `constant`, falls along a `cosine` that reaches zero at "
        "epochs, or under `plateau` is multiplied by 0.3 after every two validations without a new "
        "best, once min_steps are done.",
    )
    max_batches: Count | None = Field(
        None,
        description="The batch grows past train_batch_size so that an epoch has at most this many "
        "steps. From 2 to 8 million pairs, that number falls to half. Setting train_batch_size "
        "switches this off, unless you set both.",
    )
    rate_batch_size: Count | None = Field(
        None,
        description="The learning rate is multiplied by (batch / this)², from 1 to at most 12. "
        "Setting learning_rate switches this off, unless you set both.",
    )
    draw_users: bool = Field(
        False,
        description="Whether each row of an epoch is a uniformly drawn user with one of their "
        "items, as in LightGCN's code, in place of one pass over the pairs, in which busy users "
        "count more.",
        json_schema_extra={"before_it_existed": False},
    )
    min_gain: Fraction | None = Field(
        None,
        description="Under lr_schedule plateau, a validation that gains less than this share "
        "counts as a miss, and the run ends when a lowered rate has brought no such gain. Below "
        "500,000 training pairs the share shrinks in proportion. Setting learning_rate, "
        "train_batch_size or stopping_step switches this off, unless you set both.",
        json_schema_extra={"before_it_existed": None},
    )
    valid_users: Count | None = Field(
        None,
        description="Epochs are judged by this many validation users, always the same, and the "
        "result's history holds their figures. The best epoch is then scored on all users.",
        json_schema_extra={"before_it_existed": None},
    )


class ContrastSettings(Section):
    """The keys of a contrastive loss term."""

    cl_weight: Weight = Field(0.1, description="The contrastive term has this weight.")
    temperature: Positive = Field(
        0.2, description="The contrastive softmax divides its similarities by this."
    )
    contrast_rows: SeveralRows | None = Field(
        2048,
        description="The contrastive term compares at most this many rows of a batch, as its cost "
        "is quadratic in them. Empty compares all.",
    )
