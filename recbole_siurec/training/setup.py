"""One model, its trainer and its data, put together from settings."""

from typing import Any

from recbole.trainer import PretrainTrainer
from recbole.utils import init_seed

from recbole_siurec.config.settings import Settings, sampled_label
from recbole_siurec.recbole_adapter import no_output_dirs
from recbole_siurec.recbole_adapter.model_builder import (
    build_config,
    build_model,
    model_class,
    naming_missing_packages,
)
from recbole_siurec.recbole_adapter.model_files import TRAINERS, guard_modules
from recbole_siurec.recbole_adapter.splits import Splits
from recbole_siurec.training import FitTrainer, trainer_for
from recbole_siurec.training.loaders import Loaders
from recbole_siurec.training.loop import Metrics
from recbole_siurec.training.memory import require_room
from recbole_siurec.training.plan import Plan


class TrainingSetup:
    def __init__(self, settings: Settings, parts: Splits) -> None:
        settings = settings.for_log(parts.train.reading)
        self.settings = settings = settings.for_catalogue(parts.train.item_num - 1)
        self.config = config = build_config(settings)
        require_room(config, parts.train, settings.model.is_plugin)
        self.loaders = Loaders(config, parts, settings.model.is_plugin)
        self.train_data, self.valid_data = self.loaders.train, self.loaders.held_out("valid")
        init_seed(settings.training.seed, settings.training.reproducibility)
        kind = model_class(settings.model)
        self.model = build_model(kind, config, self.loaders.parts["train"])
        with no_output_dirs():
            self.trainer = trainer_for(kind)(config, self.model)
        self.trainer.saved_model_file = None
        if isinstance(self.trainer, PretrainTrainer):  # it saves files for `pre_model_path`
            guard_modules([TRAINERS])

    @naming_missing_packages()
    def fit(self, verbose: bool = True, plan: Plan | None = None, **options: Any) -> Metrics | None:
        """Train, leave the best weights in the model, and return their validation metrics."""
        shown = verbose and self.settings.machine.show_progress
        self.trainer.follow(plan or Plan())
        self.trainer.fit(
            self.train_data, self.valid_data, verbose=verbose, show_progress=shown, **options
        )
        if self.trainer.best:
            self.trainer.load_weights(self.trainer.best)
        self.model.eval()
        return self.trainer.best_valid_result

    @property
    def runs_epochs(self) -> bool:
        return not isinstance(self.trainer, FitTrainer)

    def test(self) -> Metrics | None:
        self.repeat_negatives()
        return self.trainer.evaluate(self.loaders.held_out("test"), load_best_model=False)

    def repeat_negatives(self) -> None:
        """A sampled test has the same negatives for every model with this seed, and every time."""
        if sampled_label(self.settings.data.eval_args, "test"):
            init_seed(self.settings.training.seed, self.settings.training.reproducibility)

    def summary(self) -> dict[str, Any]:
        """What the run's result holds beyond the usual."""
        return self.model.summary() if self.settings.model.is_plugin else {}
