import itertools

import pytest

from evalcore.store.workspace import Workspace
from tests.laws.generator import World


@pytest.fixture(scope="session")
def world(tmp_path_factory):
    return World.create(tmp_path_factory.mktemp("world"))


@pytest.fixture
def new_workspace(tmp_path, shared_cache):
    """Call it for an empty workspace. Hypothesis runs all of a test's examples with one `tmp_path`."""
    numbers = itertools.count()

    def make():
        workspace = Workspace.at(tmp_path / f"workspace-{next(numbers)}")
        workspace.cache.symlink_to(shared_cache)
        return workspace

    return make
