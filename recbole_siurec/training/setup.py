"""One model, its trainer and its data, put together from settings."""

from typing import Any

from recbole.trainer import PretrainTrainer
from recbole.utils import init_seed

from recbole_siurec.config.settings import Settings, sampled_label
from recbole_siurec.evaluation.list_metrics import Metrics
from recbole_siurec.recbole_adapter import no_output_dirs
from recbole_siurec.recbole_adapter.model_builder import (
    build_config,
    build_model,
    explain_missing_packages,
    model_class,
)
from recbole_siurec.recbole_adapter.model_files import TRAINER_MODULE, guard_modules
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training import FitTrainer, trainer_for
from recbole_siurec.training.loaders import Loaders
from recbole_siurec.training.memory import require_room
from recbole_siurec.training.plan import Plan


class TrainingSetup:
    """A model that is ready to be trained and tested. It writes no file.

    Attributes:
        settings: The settings, with those filled in that depend on the data.
        config: The same as RecBole's configuration.
        loaders: Builds the data of each phase.
        train_data: The training split in batches.
        valid_data: The validation split, or `None` if it is empty.
        model: The model.
        trainer: Its trainer.
    """

    def __init__(self, settings: Settings, splits: Splits) -> None:
        """Build the model that `settings` names on these `splits`, from its seed."""
        n_items = splits.train.item_num - 1  # RecBole counts its padding.
        self.settings = settings.for_log(splits.train.reading).limit_cutoffs(n_items)
        self.config = build_config(self.settings)
        is_plugin = self.settings.model.is_plugin
        require_room(self.config, splits.train, is_plugin)

        self.loaders = Loaders(self.config, splits, is_plugin)
        self.train_data = self.loaders.train
        self.valid_data = self.loaders.held_out("valid")

        self._seed_generators()
        model_cls = model_class(self.settings.model)
        self.model = build_model(model_cls, self.config, self.loaders.model_data)
        with no_output_dirs():
            self.trainer = trainer_for(model_cls)(self.config, self.model)
        self.trainer.saved_model_file = None
        if isinstance(self.trainer, PretrainTrainer):  # It saves files for `pre_model_path`.
            guard_modules([TRAINER_MODULE])

    @property
    def runs_epochs(self) -> bool:
        """Whether the model is trained in epochs, and not fitted at once."""
        return not isinstance(self.trainer, FitTrainer)

    @explain_missing_packages()
    def fit(self, verbose: bool = True, plan: Plan | None = None, **options: Any) -> Metrics | None:
        """Train, and leave the best weights in the model.

        Args:
            verbose: Whether to log each epoch, and to show progress if the settings ask for it.
            plan: What the caller wants beyond the settings.
            **options: Further arguments of the trainer's `fit`.

        Returns:
            The validation metrics of the best weights, or `None` without validation data.
        """
        show_progress = verbose and self.settings.machine.show_progress
        self.trainer.apply_plan(plan or Plan())
        self.trainer.fit(
            self.train_data,
            self.valid_data,
            verbose=verbose,
            show_progress=show_progress,
            **options,
        )
        if self.trainer.best:
            self.trainer.load_weights(self.trainer.best)
        self.model.eval()
        return self.trainer.best_valid_result

    def test(self) -> Metrics | None:
        """Return the present model's metrics on the test split, or `None` if that is empty."""
        self.repeat_negatives()
        return self.trainer.evaluate(self.loaders.held_out("test"), load_best_model=False)

    def repeat_negatives(self) -> None:
        """Seed a sampled test, so that every model with this seed meets the same negatives."""
        if sampled_label(self.settings.data.eval_args, "test"):
            self._seed_generators()

    def summary(self) -> dict[str, Any]:
        """Return what the model adds to the run's result."""
        return self.model.summary() if self.settings.model.is_plugin else {}

    def _seed_generators(self) -> None:
        init_seed(self.settings.training.seed, self.settings.training.reproducibility)
