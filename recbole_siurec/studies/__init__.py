"""`benchmark()`, which compares models over seeds, from flags or from a study file.

`benchmark` drives the steps, and each has its module:

1. `study_file` and `request` read what the user asks for.
2. `planner` turns that into a `plan` for each data set, and checks every setting.
3. `dataset_runner` tunes the models and trains the `runs`, all on one `shared_data`.
4. `result` gathers the figures, which the package `reports` lays out.
"""
