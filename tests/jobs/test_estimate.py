import pytest

from evalcore.jobs.estimate import run_seconds
from evalcore.jobs.probing import Machine
from evalcore.models.facts import inspect_checkpoint
from tests.support import make_spec, small_dataset


@pytest.mark.parametrize(("precision", "rate"), [("auto", "fp32"), ("bf16", "bf16")])
def test_scoring_on_a_gpu_is_priced_in_the_precision_that_it_takes(tmp_path, precision, rate):
    flops, data = {"auto": 1e10, "bf16": 1e10, "fp32": 1e9}, small_dataset(tmp_path, validation=200)
    specs = [make_spec(data, precision=precision, max_eval_rows=rows) for rows in (100, 200)]
    facts = inspect_checkpoint(specs[0].model)
    fewer, more = (run_seconds(spec, facts, Machine(["cuda:0"], flops)) for spec in specs)
    operations = 100 * 2 * facts.parameters_per_token * (data.mean_characters / 4.5 + 3)
    assert more - fewer == pytest.approx(operations / (0.25 * flops[rate]))
