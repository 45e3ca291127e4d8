"""What the tests of the laws share."""

import sys

import pytest
from cachetools import Cache
from hypothesis import HealthCheck, Phase, given, settings

from evalcore.config.study import Study
from evalcore.errors import EvalcoreError
from evalcore.results.loading import Results
from tests import inline


def law(quick, thorough, **strategies):
    """Make a test of a law: `quick` seeded examples in CI, and `thorough` ones under `slow`.

    The function takes `world`, `new_workspace` and what the strategies draw.
    """

    def decorate(check):
        @pytest.mark.filterwarnings("ignore")
        @pytest.mark.parametrize("examples", [quick, pytest.param(thorough, marks=pytest.mark.slow)])
        def test(world, new_workspace, examples):
            @settings(
                max_examples=examples,
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
                phases=[Phase.generate],
            )
            @given(**strategies)
            def for_each(**drawn):
                check(world, new_workspace, **drawn)

            for_each()

        return test

    return decorate


def plan_or_refusal(world, workspace, study):
    try:
        return inline.plan(workspace, study=Study(**world.fields(study)))
    except EvalcoreError as error:
        return str(error)


def cells(workspace):
    """Return every number of the table, by row and column."""
    table = Results.load(workspace, ["s"]).read().table
    return {(row.name, column): cell.value for row in table.rows for column, cell in row.cells.items()}


def forget_everything():
    """Empty each of evalcore's caches in this process, as in a new worker."""
    for name, module in list(sys.modules.items()):
        if name.startswith(("evalcore.models", "evalcore.training", "evalcore.runners")):
            members = list(vars(module).values())
            members += [member for owner in members if isinstance(owner, type) for member in vars(owner).values()]
            for member in members:
                if isinstance(member, Cache):
                    member.clear()
                elif callable(getattr(member, "cache_clear", None)) and "self_check" not in name:
                    member.cache_clear()
