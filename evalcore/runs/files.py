"""The names in a run's folder."""

SPEC_FILE = "spec.json"
WEIGHTS_FOLDER = "weights"
METRIC_PREFIX = "metric-"

RESULT_FILE = "result.json"
