"""The source names some functions in a text, so that only another process imports them. mypy cannot check those."""

import pkgutil
import re

from tests.support import ROOT


def test_every_function_that_is_named_in_a_text_exists():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "evalcore").rglob("*.py"))
    references = set(re.findall(r'"(evalcore(?:\.\w+)+:\w+)"', source))
    assert "evalcore.runners.linear:run_linear" in references
    assert [reference for reference in references if not callable(pkgutil.resolve_name(reference))] == []
