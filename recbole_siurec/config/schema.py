"""The type and range of every setting. The defaults are in the YAML files."""

import codecs
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
)

from recbole_siurec.errors import InputError, suggestion

METRICS = (
    *("Recall", "MRR", "NDCG", "Hit", "MAP", "Precision", "GAUC", "ItemCoverage"),
    *("AveragePopularity", "GiniIndex", "ShannonEntropy", "TailPercentage"),
    *("AUC", "MAE", "RMSE", "LogLoss"),
)
METRICS_WITHOUT_CUTOFF = ("gauc", "auc", "mae", "rmse", "logloss")
Backend = Literal["auto", "reference", "torch", "numba", "triton"]
# NAC's checkpoints hold places in this list, so a new name goes at its end.
Operator = Literal["self", "sym", "mean", "spread", "sum", "gcn", "two", "high", "fine"]
Format = Literal["auto", "table", "adjacency", "baskets"]


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number")
    return value


def as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int | float) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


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


def _intervals(text: str) -> str:
    number = r"\s*[-+]?(inf|\d+\.?\d*([eE][-+]?\d+)?|\.\d+)\s*"
    if not all(
        re.fullmatch(rf"\s*[\[(]{number},{number}[\])]\s*", part) for part in text.split(";")
    ):
        raise ValueError('expected an interval such as "[5,inf)"')
    return text


def _split(split: dict[str, Any]) -> dict[str, Any]:
    match list(split.items()):
        case [("LS", "valid_and_test" | "valid_only" | "test_only")]:
            return split
        case [("RS" | "TS", [int() | float() as a, int() | float() as b, int() | float() as c])]:
            if a > 0 and b >= 0 and c >= 0:
                return split
    raise ValueError("expected {RS: [train, valid, test]} or {LS: valid_and_test}")


def _mode(mode: Any) -> Any:
    phases = mode if isinstance(mode, dict) else {"valid": mode}
    if not (phases and set(phases) <= {"valid", "test"}) or not all(
        re.fullmatch(r"full|labeled|(uni|pop)[1-9]\d*", str(value)) for value in phases.values()
    ):
        raise ValueError("expected full, labeled, uniN or popN, alone or under valid and test")
    return mode


def _encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError("no encoding has this name") from None
    return name


def _separator(text: str) -> str:
    return {"\\t": "\t", "tab": "\t", "space": " "}.get(text, text)


def _devices(value: Any) -> str:
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not re.fullmatch(r"(\d+(,\d+)*)?", text):
        raise ValueError("expected a GPU's number")
    return text


_Number = BeforeValidator(_no_truth_value)
Count = Annotated[int, _Number, Field(ge=1)]
Whole = Annotated[int, _Number, Field(ge=0)]
Seed = Annotated[int, _Number, Field(ge=0, lt=2**32)]
Positive = Annotated[float, _Number, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, _Number, Field(ge=0, allow_inf_nan=False)]
Share = Annotated[float, _Number, Field(ge=0, le=1)]
Intervals = Annotated[str, AfterValidator(_intervals)]
Columns = dict[str, list[str] | Literal["*"]]
Column = Count | str | None


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class EvalArgs(_Section):
    split: Annotated[dict[str, Any], AfterValidator(_split)]
    group_by: Annotated[Literal["user", "none"], BeforeValidator(_lower)] | None
    order: Literal["RO", "TO"]
    mode: Annotated[Any, AfterValidator(_mode)]


class NegativeSampling(_Section):
    distribution: Literal["uniform", "popularity"] | None
    sample_num: Count
    alpha: float
    dynamic: bool
    candidate_num: Whole


class Clipping(_Section):
    max_norm: Positive
    norm_type: float


class DataSettings(_Section):
    """What decides the rows and their split. A search holds these fixed."""

    data_path: str
    format: Format
    encoding: Annotated[str, AfterValidator(_encoding)] | None
    field_separator: Annotated[str, Field(min_length=1), AfterValidator(_separator)] | None
    header: bool | None
    user_column: Column
    item_column: Column
    rating_column: Column
    time_column: Column
    time_format: str | None
    seq_separator: str
    USER_ID_FIELD: str
    ITEM_ID_FIELD: str
    RATING_FIELD: str | None
    TIME_FIELD: str | None
    LABEL_FIELD: str
    NEG_PREFIX: str
    HEAD_ENTITY_ID_FIELD: str
    TAIL_ENTITY_ID_FIELD: str
    RELATION_ID_FIELD: str
    ENTITY_ID_FIELD: str
    ITEM_LIST_LENGTH_FIELD: str
    LIST_SUFFIX: str
    POSITION_FIELD: str
    MAX_ITEM_LIST_LENGTH: Count
    seq_len: dict[str, Count] | None
    threshold: dict[str, float] | None
    numerical_features: list[str]
    load_col: Columns | None
    unload_col: Columns | None
    unused_col: Columns | None
    additional_feat_suffix: list[str] | str | None
    rm_dup_inter: Literal["first", "last"] | None
    val_interval: dict[str, Intervals | list[Any]] | None
    filter_inter_by_user_or_item: bool
    user_inter_num_interval: Intervals | None
    item_inter_num_interval: Intervals | None
    entity_kg_num_interval: Intervals | None
    relation_kg_num_interval: Intervals | None
    kg_reverse_r: bool
    keep_unlinked_items: bool
    alias_of_user_id: list[str] | None
    alias_of_item_id: list[str] | None
    alias_of_entity_id: list[str] | None
    alias_of_relation_id: list[str] | None
    preload_weight: dict[str, str] | None
    normalize_field: list[str] | None
    normalize_all: bool | None
    discretization: dict[str, Any] | None
    benchmark_filename: Annotated[list[str], Field(min_length=3, max_length=3)] | None
    split_seed: Seed | None
    repeatable: bool
    eval_args: EvalArgs


class MetricSettings(_Section):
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


class MachineSettings(_Section):
    """What may differ between a run and its resumption."""

    gpu_id: Annotated[str, BeforeValidator(_devices)]
    use_gpu: bool
    nproc: Count
    world_size: Annotated[int, _Number, Field(ge=-1)]
    group_offset: Whole
    ip: str
    port: Annotated[int, _Number, Field(ge=1, le=65535)]
    worker: Whole
    state: Annotated[
        Literal["debug", "info", "warning", "error", "critical"], BeforeValidator(_lower)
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
        BeforeValidator(_lower),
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


class ModelSettings(_Section):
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
    user_power: Annotated[float, _Number, Field(ge=-2, le=2)] | None
    item_power: Annotated[float, _Number, Field(ge=-2, le=2)] | None
    item_dropout: Annotated[float, _Number, Field(ge=0, lt=1)] | None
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
    negative_ratio: Annotated[float, _Number, Field(gt=0, le=100)]
    negative_weight: Share
    ignore_basket: bool
    architecture: Annotated[list[Operator], BeforeValidator(as_list), Field(min_length=1)] | None
    search_rank: Count
    search_steps: Count
    search_rate: Positive
    sparsity: Weight


READER_KEYS = {
    *("format", "encoding", "field_separator", "header", "time_format"),
    *("user_column", "item_column", "rating_column", "time_column"),
}
# A flag for one of these is never read as a number or a list: a folder may be named 2024-10-15.
TEXT_KEYS = {
    *("encoding", "field_separator"),
    *(
        key
        for key, field in CommonSettings.model_fields.items()
        if field.annotation in (str, str | None)
    ),
}


def _nested_section(schema: type[BaseModel], key: Any) -> type[BaseModel]:
    annotation = schema.model_fields[key].annotation
    options = get_args(annotation) or (annotation,)
    return next(kind for kind in options if isinstance(kind, type) and issubclass(kind, BaseModel))


def check(schema: type[BaseModel], values: dict[str, Any], origin: str) -> dict[str, Any]:
    """`values`, any subset of the schema's keys, converted to their types."""
    return {key: _check_one(schema, key, value, origin, key) for key, value in values.items()}


def _check_one(schema: type[BaseModel], key: str, value: Any, origin: str, path: str) -> Any:
    if key not in schema.model_fields:
        raise InputError(f"{origin}: unknown key {path}.{suggestion(key, schema.model_fields)}")
    if key in ("eval_args", "train_neg_sample_args", "clip_grad_norm") and isinstance(value, dict):
        section = _nested_section(schema, key)
        return {
            inner: _check_one(section, str(inner), part, origin, f"{key}.{inner}")
            for inner, part in value.items()
        }
    holder = schema.model_construct()
    try:
        schema.__pydantic_validator__.validate_assignment(holder, key, value)
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        if problem["type"] in ("dict_type", "model_type"):
            cause = "expected nested `key: value` pairs, with a space after each colon"
        raise InputError(f"{origin}: {path} cannot be {str(value)[:80]!r}: {cause}.") from None
    return getattr(holder, key)
