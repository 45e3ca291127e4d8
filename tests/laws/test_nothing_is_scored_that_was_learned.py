"""Law 5. No model is scored on a row that it learned from: as a training row or a shot, or by a parent or teacher."""

from hypothesis import assume
from hypothesis import strategies as st

from evalcore.runs.rows import evaluation_rows, select_rows
from tests.laws import generator
from tests.laws.support import law, plan_or_refusal

SOURCES = [
    {},
    {"start_from": "first"},
    {"start_from": "first on other"},
    {"distilled": {"teacher": "run:first on other"}},
]
OTHER_TASKS = [{"train": "{train}", "validation": "{more}"}, {"train": "{leaky}", "validation": "{long}"}]
"""The second trains on rows that the study's own task scores."""


def inputs_of(rows):
    texts = rows.filter(["text", "text2"]).to_numpy()
    return {"".join("".join(row).casefold().split()) for row in texts}


def learned_rows(spec, specs):
    own = inputs_of(select_rows(spec)["train"]) if spec.reads_training_rows and spec.run_type.has_scores else set()
    return own | (learned_rows(specs[spec.start_from], specs) if spec.start_from else set())


@law(30, 300, study=generator.studies(), source=st.sampled_from(SOURCES), other=st.sampled_from(OTHER_TASKS))
def test_no_run_learns_from_a_row_that_it_is_scored_on(world, new_workspace, study, source, other):
    study["data"]["other"] = {"kind": study["data"]["own"]["kind"]} | other
    study["evaluate_on"] = {"own": {"more": "{more}", "loud": {"perturb": "uppercase"}}}
    if source:
        study["recipes"] = [{"name": "first", "model": "{encoder}"}, {"name": "second", "model": "{encoder}"} | source]
    plan = plan_or_refusal(world, new_workspace(), study)
    assume(not isinstance(plan, str))
    specs = {spec.id: spec for spec in plan.specs}
    for spec in (specs[member.run] for member in plan.members if not member.role and member.run in specs):
        folds = range(spec.data.task.folds) if spec.reads_training_rows else ()
        for fold in [*folds, None]:
            of_fold = spec.model_copy(update={"fold": fold})
            scored = {split: rows for split, rows in select_rows(of_fold).items() if split != "train"}
            is_out_of_fold = {key: bool(folds) and key in spec.out_of_fold_sets for key in spec.evaluation_sets}
            scored |= {
                key: evaluation_rows(of_fold, key) for key, is_so in is_out_of_fold.items() if is_so != (fold is None)
            }
            if fold is None and folds:  # The model that trains on all rows is not scored on them.
                del scored["validation"]
            # A holdout only picks, and a parent of the same task may have trained on it.
            if spec.start_from:
                scored.pop("holdout", None)
            for split, rows in scored.items():
                assert not inputs_of(rows) & learned_rows(of_fold, specs), (split, fold, study)
