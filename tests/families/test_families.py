import random
import re

import numpy as np
import pytest
import torch
import transformers

from evalcore.models.merging import write_merged
from evalcore.runs.checkpoint import trained_checkpoint
from tests.families.suite import HALF_PRECISION, TITLES, dataset, fp32_trials, outcome, stock_logits
from tests.families.tiny import PAIRS, save_tiny
from tests.support import ROOT, make_spec, read, run

NAMED = ["deberta-v2", "electra", "xlm-roberta", "xlnet", "llama", "qwen3", "t5", "bart"]
SAMPLE = {(family, "classification") for family in [*NAMED, "funnel"]} | set(random.Random(0).sample(PAIRS, 16))


PAGE, _, FALLBACKS = (ROOT / "docs/reference/families.md").read_text(encoding="utf-8").partition(f"## {HALF_PRECISION}")


def documented():
    found = {}
    for section in PAGE.split("\n## ")[1:]:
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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.skipif(torch.cuda.is_available(), reason="A process has one kind of GPU.")
@pytest.mark.parametrize(
    "family",
    [
        pytest.param(family, marks=() if family in ("deberta-v2", "t5", "big_bird") else pytest.mark.slow)
        for (family, kind), result in documented().items()
        if (kind, result) == ("classification", "works")
    ],
)
def test_a_family_trains_in_half_precision_or_falls_back_as_the_manual_says(family, tmp_path):
    listed = re.findall(rf"\| ([^|]+) \|[^|]*`{family}`", FALLBACKS)
    assert fp32_trials(family, tmp_path) == listed


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("family", ["phimoe", "ibert", "falcon"])
def test_lora_trains_all_linear_layers_of_unusual_families_and_merges_into_stock(family, tmp_path):
    data = dataset("classification", tmp_path)
    auto_class = save_tiny(family, "classification", data.task.labels, tmp_path / "model")
    settings = {"lora": {"targets": "all-linear"}, "keep_weights": True, "max_length": 48, "learning_rate": 0.01}
    spec = make_spec(data, tmp_path / "model", epochs=2, **settings)
    run(spec, tmp_path / "run")
    kept = trained_checkpoint(tmp_path / "run/weights", spec.model)
    if kept.has_adapter:  # peft alone cannot load I-BERT's.
        write_merged(kept, tmp_path / "merged")
    merged = "merged" if kept.has_adapter else "run/weights"
    before, after = (auto_class.from_pretrained(tmp_path / name) for name in ("model", merged))
    layers = [name for name, layer in before.base_model.named_modules() if "Linear" in type(layer).__name__]
    changed = [
        name
        for name, layer in before.base_model.named_modules()
        if hasattr(layer, "in_features") and not layer.weight.equal(after.base_model.get_submodule(name).weight)
    ]
    assert changed == layers != []
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "run/weights")
    with torch.no_grad():
        stock = [stock_logits(after, tokenizer, "classification", row) for row in data.read("validation").itertuples()]
    np.testing.assert_allclose(np.stack(read(tmp_path / "run")["logits"]), np.stack(stock), atol=1e-3)
