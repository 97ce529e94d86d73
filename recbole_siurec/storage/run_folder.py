"""The names and the version of a run folder's files. docs/run-folders.md describes them."""

FORMAT_VERSION = 1

MANIFEST = "run.json"
SETTINGS = "settings.yaml"
DATA = "data.safetensors"
CHECKPOINT = "checkpoint.safetensors"
WEIGHTS = "weights.safetensors"
CURVE = "curve.png"
RESULT = "result.json"  # written last: a folder that has it is finished
