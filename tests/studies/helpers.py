import json
from pathlib import Path

from recbole_siurec.studies.planner import plan_dataset
from recbole_siurec.studies.request import StudyRequest


def read_json(*path):
    return json.loads(Path(*path).read_text())


def read_scalars(folder):
    """Return each series that TensorBoard's log in this folder holds, by its tag."""
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder)).Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def make_plan(models=None, dataset=None, study=None, settings=None, **overrides):
    request = StudyRequest.read(models, study, None, settings, **overrides)
    return plan_dataset(request, *request.single_dataset(dataset))
