import random
import re

import pytest

from tests.families.suite import TITLES, outcome
from tests.families.tiny import PAIRS
from tests.support import ROOT

NAMED = ["deberta-v2", "electra", "xlm-roberta", "xlnet", "llama", "qwen3", "t5", "bart"]
SAMPLE = {(family, "classification") for family in [*NAMED, "funnel"]} | set(random.Random(0).sample(PAIRS, 16))


def documented():
    found = {}
    for section in (ROOT / "docs" / "families.md").read_text(encoding="utf-8").split("\n## ")[1:]:
        (result,) = [result for result, title in TITLES.items() if section.startswith(f"{title}\n")]
        for kind, names in re.findall(r"\| (\w+) \| \d+: (.*) \|", section):
            found |= {(name.strip("`"), kind): result for name in names.split(", ")}
    return found


def test_the_manual_lists_every_family_of_this_transformers_and_most_work():
    listed = documented()
    working = {family for (family, kind), result in listed.items() if (kind, result) == ("classification", "works")}
    assert sorted(listed) == PAIRS
    assert len(working) >= 50 and working >= set(NAMED)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "kind"), [pytest.param(*pair, marks=() if pair in SAMPLE else pytest.mark.slow) for pair in PAIRS]
)
def test_a_family_equals_stock_and_trains_or_is_refused_as_the_manual_says(family, kind, tmp_path):
    result, cause = outcome(family, kind, tmp_path)
    assert result == documented()[family, kind], cause
