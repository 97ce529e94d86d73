"""Auto: candidates from several sources, in the order of a learned ranker.

The class `model.Auto` describes the method. Serving needs NumPy and SciPy alone:

- `sources/` has a file for each source, and their interface in `sources/base.py`.
- `context.py` holds what is fixed for a log, and `state.py` what the sources have learned from it.
- `candidates.py` gathers the sources' lists and features, and `ranker.py` scores them.
- `pipeline.py` joins these into a fitted model, and `scorer.py` serves it.

Training needs torch and RecBole:

- `model.py` and `trainer.py` are the classes that RecBole sees.
- `protocols.py` has the two ways to train the ranker, on the data of `folds.py` and with
  `ranker_training.py`. `choices.py` has what validation then decides.
- `inner_models.py` trains the models that some sources stand on.
"""
