"""Which scorer serves a model that torch holds."""

from collections.abc import Callable

from recbole_siurec.inference.runs.packing import make_serving_arrays
from recbole_siurec.inference.runs.run_arrays import RunArrays
from recbole_siurec.inference.runs.serving_arrays import ServingArrays
from recbole_siurec.inference.scorers import find_scorer_class
from recbole_siurec.inference.scorers.base import Scorer
from recbole_siurec.inference.torch_adapter.model import TorchModel
from recbole_siurec.inference.torch_adapter.scorer import ModelScorer
from recbole_siurec.inference.torch_adapter.sequence_scorer import SequenceModelScorer


def make_model_scorer(
    serving_arrays: ServingArrays, run: RunArrays, get_model: Callable[[], TorchModel]
) -> ModelScorer:
    """Return the scorer that asks the run's torch model. The arguments are `ModelScorer`'s."""
    scorer_cls = SequenceModelScorer if run.settings.model.abilities.needs_order else ModelScorer
    return scorer_cls(serving_arrays, run, get_model)


def make_scorer(run: RunArrays, torch_model: TorchModel) -> Scorer:
    """Return the scorer that would serve a model if it were stored and loaded.

    Args:
        run: The run's data, with its vectors and what its model fitted.
        torch_model: The trained model.
    """
    serving_arrays = make_serving_arrays(run, torch_model.model)
    if serving_arrays.scorer_arrays:
        return find_scorer_class(serving_arrays.scorer_arrays)(serving_arrays)
    return make_model_scorer(serving_arrays, run, lambda: torch_model)
