import os
import signal
import sys

import pytest

from evalcore.errors import EvalcoreError
from evalcore.system.processes import in_subprocess

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux has the fork server.")
HAS_TORCH = "'torch' in __import__('sys').modules"


def test_a_child_starts_with_torch_imported_and_its_own_variables():
    assert in_subprocess(eval)(HAS_TORCH)
    assert in_subprocess(os.getenv, variables={"EVALCORE_ANY": "7"})("EVALCORE_ANY") == "7"


def test_a_child_starts_cold_when_a_library_would_read_other_variables():
    assert not in_subprocess(eval, variables={"HF_ANY": "1"})(HAS_TORCH)


def test_a_child_starts_cold_on_request(cold_starts):
    assert not in_subprocess(eval)(HAS_TORCH)


@pytest.mark.parametrize(("end", "argument", "code"), [(os._exit, 3, 3), (signal.raise_signal, 15, -15)])
def test_the_parent_learns_how_a_fork_ended(end, argument, code):
    with pytest.raises(EvalcoreError, match=f"stopped with exit code {code}:"):
        in_subprocess(end)(argument)
