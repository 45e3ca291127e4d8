"""Law 3. A study that is built in steps ends with the table of one that was launched whole.

On the way no score disappears, and a run trains again only if its weights are needed and were not kept.
"""

import contextlib
import io
from collections import Counter
from unittest import mock

import pytest
from hypothesis import assume
from hypothesis import strategies as st

from evalcore.config.study import Study
from evalcore.results.loading import Results
from evalcore.runners import transformer
from evalcore.scheduler import editing
from evalcore.store import archive, queue, studies, trust
from evalcore.store.resolved_inputs import load_stored_study
from evalcore.training import saving
from tests import inline
from tests.laws import generator
from tests.laws.support import cells, law, plan_or_refusal

SETS = {"own": {"more": "{more}", "long": "{long}"}}
EARLIER = {
    "seeds": lambda study: study | {"seeds": study["seeds"][:1]},
    "recipes": lambda study: study | {"recipes": study["recipes"][:1]},
    "sets": lambda study: study | {"evaluate_on": {}},
    "one set": lambda study: study | {"evaluate_on": {"own": {"more": "{more}"}}},
    "other rows": lambda study: study | {"evaluate_on": {"own": {"more": "{long}"}}},
}
"""Each takes from a study what a later step adds."""
WAYS = ("launch", "extend", "kill", "archive")


@contextlib.contextmanager
def counting_trainings():
    """Count the fine-tunings that ran to their end, by run id."""
    counts = Counter()
    train = transformer._Attempt._train

    def counted(attempt, devices):
        seconds = train(attempt, devices)
        counts[attempt.spec.id] += attempt.spec.fold is None
        return seconds

    with mock.patch.object(transformer._Attempt, "_train", counted):
        yield counts


def scores_of_runs(workspace):
    runs = Results.load(workspace, ["s"]).done
    return {(run.recipe, run.seed, split): one.metrics for run in runs for split, one in run.result.splits.items()}


def take_step(world, workspace, study, way):
    whole = Study(**world.fields(study))
    if way == "extend":
        former, resolved = load_stored_study(workspace, "s")
        kept = resolved.evaluation_sets if former.evaluate_on.items() <= whole.evaluate_on.items() else {}
        plan = inline.plan(workspace, study=whole, resolved=resolved.model_copy(update={"evaluation_sets": kept}))
        with mock.patch.object(editing, "ensure_scheduler"), inline.in_this_process():
            editing.apply_plan(workspace, studies.load_record(workspace, "s"), plan)
    else:
        inline.launch(workspace, inline.plan(workspace, study=whole))


def drain_with_a_kill(workspace):
    def kill(progress):
        if progress.phase == "training":
            raise KeyboardInterrupt

    with mock.patch.object(saving, "SAVE_SECONDS", 0), contextlib.suppress(KeyboardInterrupt):
        inline.drain(workspace, kill)
    for run_id in queue.running_ids(workspace):
        queue.requeue(workspace, run_id)
    inline.drain(workspace)


def moved_through_an_archive(workspace, other):
    archive.write_archive(workspace, "s", packed := io.BytesIO(), weights=True)
    archive.import_archive(other, packed)
    trust.trust_code(other, studies.load_record(other, "s"))
    return other


def assert_history_does_not_matter(world, new_workspace, study, earlier, way):
    at_once = new_workspace()
    plan = plan_or_refusal(world, at_once, study)
    in_steps = new_workspace()
    first = plan_or_refusal(world, in_steps, EARLIER[earlier](study))
    assume(not isinstance(plan, str) and not isinstance(first, str) and not plan.later)
    inline.run(at_once, plan)

    with counting_trainings() as trainings:
        inline.run(in_steps, first)
        if way == "archive":
            in_steps = moved_through_an_archive(in_steps, new_workspace())
        kept = {run.run for run in studies.members(in_steps, "s") if run.result.has_weights}
        before = scores_of_runs(in_steps)
        take_step(world, in_steps, study, way)
        meanwhile = scores_of_runs(in_steps)
        (drain_with_a_kill if way == "kill" else inline.drain)(in_steps)

    lasting = {key: scores for key, scores in before.items() if earlier != "other rows" or key[2] != "more"}
    assert lasting.items() <= meanwhile.items()
    assert scores_of_runs(in_steps).keys() == scores_of_runs(at_once).keys()
    assert cells(in_steps) == pytest.approx(cells(at_once), abs=0.01, nan_ok=True)
    for spec in plan.specs:
        weights_are_needed = spec.training.keep_weights or "set" in earlier or earlier == "other rows"
        has_usable_weights = spec.id in kept and not spec.editing_methods
        assert trainings[spec.id] <= 1 + (weights_are_needed and not has_usable_weights)


@law(6, 30, study=generator.studies(), earlier=st.sampled_from(list(EARLIER)), way=st.sampled_from(WAYS))
def test_a_study_in_steps_ends_as_one_that_was_launched_whole(world, new_workspace, study, earlier, way):
    assert_history_does_not_matter(world, new_workspace, study | {"evaluate_on": SETS}, earlier, way)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("second", "way"),
    [
        ({"start_from": "first", "keep_weights": True}, "launch"),
        ({"shifted": {}, "keep_weights": True}, "extend"),
        ({"lora": {}, "keep_weights": True}, "archive"),
    ],
    ids=["a child", "a hook", "an adapter"],
)
def test_a_set_that_is_added_to_kept_weights(world, new_workspace, second, way):
    study = generator.base_study("classification", [{"model": "{encoder}"}, {"model": "{encoder}"} | second])
    assert_history_does_not_matter(world, new_workspace, study | {"seeds": [1], "evaluate_on": SETS}, "sets", way)


def test_studies_that_share_a_run_each_see_their_own_rows_under_one_name(world, new_workspace):
    workspace = new_workspace()
    study = generator.base_study("classification", [{"model": "{encoder}"}]) | {"seeds": [1]}
    for name, rows in (("a", "{more}"), ("b", "{validation}")):
        inline.run(workspace, **world.fields(study | {"name": name, "evaluate_on": {"own": {"new": rows}}}))
    (a,), (b,) = (Results.load(workspace, [name]).runs for name in "ab")
    assert (a.run, a.result.splits["new"].rows, b.result.splits["new"].rows) == (b.run, 9, 12)
    assert len(Results.load(workspace, ["a"]).predictions(a.run, "new")) == 9
    assert set(a.result.splits) == {"validation", "test", "new"}
