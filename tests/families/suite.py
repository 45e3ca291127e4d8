"""Each family and head is equal to stock transformers and trains a step, or is refused at the launch.

python -m tests.families.suite [FAMILY ...] tries them. With no arguments it rewrites docs/reference/families.md.
"""

import json
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
import transformers

from evalcore.config.training import Training
from evalcore.data.kind import kind_of
from evalcore.data.sources import load_and_store_user_data
from evalcore.data.user.config import DatasetConfig
from evalcore.errors import EvalcoreError, one_line
from evalcore.models.build import build_network
from evalcore.models.facts import inspect_checkpoint
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.runs.spec import RunSpec
from evalcore.training.checks.probe import check_model_on_task
from tests.families import frugal
from tests.families.tiny import HEADS, PAIRS, save_tiny
from tests.support import ROOT, forward, questions, read, run

MAX_LENGTH = 48
HALF_PRECISION = "Half precision"
TITLES = {
    "works": "Equal to stock transformers, and trains",
    "scores": "Equal to stock transformers with its own head, and does not train",
    "refused": "Refused at the launch",
    "not built": "Not tried, since the suite builds no small model of it",
}


def dataset(kind, root):
    rows = []
    for index, (question, context, (answer,), _) in enumerate(questions(12, unanswerable=False)):
        words = context.replace(".", " .").split()
        by_kind = {
            "classification": {"text": question, "text2": context, "label": "xyz"[index % 3]},
            "span": {"question": question, "context": context, "answer": answer},
            "choice": {"context": context, "options": [answer, "Nothing else"], "label": "AB"[index % 2]},
            "tagging": {"tokens": words, "tags": ["B-place" if word == answer else "O" for word in words]},
        }
        rows.append(json.dumps(by_kind[kind]))
    files = {"train": root / f"{kind}-train.jsonl", "validation": root / f"{kind}-dev.jsonl"}
    files["train"].write_text("\n".join(rows[:8]))
    files["validation"].write_text("\n".join(rows[8:]))
    return load_and_store_user_data(
        kind, DatasetConfig(kind=kind, **{split: str(file) for split, file in files.items()}), root
    )


def stock_logits(model, tokenizer, kind, row):
    """Of one example, as transformers' documentation feeds it."""
    if kind == "choice":
        pairs = [tokenizer(row.text, option, return_tensors="pt") for option in row.options]
        return torch.cat([model(**{name: ids[None] for name, ids in pair.items()}).logits[0] for pair in pairs])
    if kind == "tagging":
        return model(**tokenizer(list(row.words), is_split_into_words=True, return_tensors="pt")).logits[0]
    output = model(**tokenizer(row.text, row.text2, return_tensors="pt"))
    return (
        output.logits[0] if kind == "classification" else torch.stack([output.start_logits, output.end_logits], -1)[0]
    )


def outcome(family, kind, root):
    """`works`, `scores`, `refused` or `not built`, and the cause. Anything else raises."""
    data, folder = dataset(kind, root), root / f"{family}-{kind}"
    rows = data.read("validation")
    try:
        auto_class = save_tiny(family, kind, kind_of(data.task).output_names, folder)
        stock, tokenizer = auto_class.from_pretrained(folder), transformers.AutoTokenizer.from_pretrained(folder)
        with torch.no_grad():
            expected = [stock_logits(stock, tokenizer, kind, row) for row in rows.itertuples()]
    except Exception as error:
        return "not built", one_line(error)
    model, refusals, specs = resolve_checkpoint(str(folder)), {}, {}
    for epochs in (0, 1):
        training = Training(epochs=epochs, max_length=MAX_LENGTH, batch_size=8, learning_rate=1e-3)
        try:
            check_model_on_task(model, data, training, set())
        except EvalcoreError as error:
            refusals[epochs] = str(error)
        else:
            training = inspect_checkpoint(model).fit(data.task, training)
            specs[epochs] = RunSpec(model=model, data=data, training=training, seed=1)
    if 0 in specs:
        network = build_network(specs[0]).eval()
        with torch.no_grad():
            ours = forward(network, network.encode(rows, specs[0].training).sequences(range(len(rows)))).logits
        for found, wanted in zip(ours, expected, strict=True):
            torch.testing.assert_close(found[: len(wanted)], wanted, atol=2e-4, rtol=1e-3)
        run(specs[0], folder / "scored")
        if "logits" in (predictions := read(folder / "scored")):
            np.testing.assert_allclose(np.stack(predictions["logits"]), np.stack(expected), atol=2e-4, rtol=1e-3)
    if 1 in specs:
        fallback = run(specs[1], folder / "trained").provenance.fallback
        assert not fallback or fallback.startswith("EVALCORE_PATH"), fallback
        geometry = read(folder / "trained", "geometry").query("tokens == 'all'")
        before, after = (geometry[geometry["moment"] == moment]["means"].iloc[-1] for moment in ("before", "after"))
        assert np.isfinite(read(folder / "trained", "curve")["loss"]).all()
        assert not np.array_equal(before, after)
    if not refusals:
        return "works", ""
    return ("scores", refusals[1]) if 0 in specs else ("refused", refusals[0])


def fp32_trials(family, root):
    """For a family that trains: those of `frugal.TRIALS` in which it cannot take half precision."""
    data = dataset("classification", root)
    save_tiny(family, "classification", data.task.labels, root / "model")
    model = resolve_checkpoint(str(root / "model"))
    training = inspect_checkpoint(model).fit(data.task, Training(epochs=1, max_length=MAX_LENGTH, batch_size=8))
    return frugal.trials_that_take_fp32(RunSpec(model=model, data=data, training=training, seed=1), root)


def half_precision_section(fallbacks):
    lines = [
        "",
        f"## {HALF_PRECISION}",
        "",
        "Each family that trains for classification also trains on the simulated GPU in half precision, and has",
        "the same gradients with `gradient_checkpointing`. These [fall back to fp32](../explanation/gpus.md#precision)",
        "there. A real GPU has other kernels, and real weights may overflow fp16, so its list may differ.",
        "",
        "| trial | families |",
        "|---|---|",
    ]
    for trial in frugal.TRIALS:
        lines.append(f"| {trial} | {', '.join(f'`{name}`' for name, trials in fallbacks.items() if trial in trials)} |")
    return "\n".join(lines) + "\n"


def document(outcomes):
    lines = [
        "# Model families",
        "",
        f"Every family of transformers {transformers.__version__}, as a tiny random model with each "
        "head that it has there.",
        "`python -m tests.families.suite` writes this page. Each launch also [checks its models](checkpoints.md).",
    ]
    for result, title in TITLES.items():
        if result not in outcomes.values():
            continue
        lines += ["", f"## {title}", "", "| kind | families |", "|---|---|"]
        for kind in HEADS:
            if names := [family for (family, of), found in outcomes.items() if of == kind and found == result]:
                lines.append(f"| {kind} | {len(names)}: {', '.join(f'`{name}`' for name in names)} |")
    return "\n".join(lines) + "\n"


def main(families):
    warnings.simplefilter("ignore")
    outcomes, fallbacks = {}, {}
    for family, kind in PAIRS:
        if family in families or not families:
            with tempfile.TemporaryDirectory() as root:
                try:
                    outcomes[family, kind], cause = outcome(family, kind, Path(root))
                    if (kind, outcomes[family, kind]) == ("classification", "works"):
                        fallbacks[family] = fp32_trials(family, Path(root))
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    outcomes[family, kind] = "FAILED"
                    cause = f"{Path(place.filename).name}:{place.lineno} {one_line(error)}"
            print(family, kind, outcomes[family, kind], cause, flush=True)
    if "FAILED" in outcomes.values():
        sys.exit(1)
    if not families:
        page = document(outcomes) + half_precision_section(fallbacks)
        (ROOT / "docs" / "reference" / "families.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
