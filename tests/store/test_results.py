"""What a stored result may hold."""

import pytest
from pydantic import ValidationError

from evalcore.config.run_type import run_types
from evalcore.runs.result import RunResult

PROBE = {"type": "probe", "splits": {}, "details": {"pooling": "mean"}, "provenance": {}}


@pytest.mark.parametrize(
    "change",
    [{"epcoh": 3}, {"epoch": 3}, {"details": {"epoch": 3}}, {"provenance": {"pooling": "mean"}}, {"type": "linear"}],
    ids=str,
)
def test_a_field_that_is_unknown_or_of_another_type_is_refused(change):
    assert RunResult(**PROBE).details.pooling == "mean"
    with pytest.raises(ValidationError, match="Extra inputs are not permitted"):
        RunResult(**PROBE | change)


@pytest.mark.parametrize("run_type", run_types(), ids=lambda run_type: run_type.tag)
def test_every_type_gets_its_own_details_back(run_type):
    result = RunResult(type=run_type.tag, splits={}, details={}, provenance={})
    again = RunResult.model_validate_json(result.model_dump_json())
    assert (again, type(again.details)) == (result, run_type.details)
    assert result.model_dump()["details"].keys() == run_type.details.model_fields.keys()


@pytest.mark.parametrize(
    ("flag", "in_result", "in_provenance"),
    [
        ("trained", {"epoch": 2, "epoch_picked_on": "holdout", "objectives": {"istar": 3}, "micro_batch": 4}, {}),
        ("prompted", {}, {"label_tokens": {"yes": 1}, "uses_chat_template": True}),
        ("probed", {"geometry": {"all": {"isoscore": 0.5}}}, {"pooling": "last"}),
        ("linear", {}, {"is_one_vs_rest": True}),
        ("scores_only", {"epoch_picked_on": "validation"}, {"files": ["a.csv"], "seed_is_known": True}),
    ],
)
def test_a_result_of_format_5_keeps_its_details(flag, in_result, in_provenance):
    stored = {"trained": False, flag: True, "splits": {}, "epoch": 0} | in_result
    result = RunResult.model_validate(stored | {"provenance": {"device": "cpu"} | in_provenance})
    assert result.details.model_dump().items() >= (in_result | in_provenance).items()
    assert result.provenance.model_dump() == {"device": "cpu"}
