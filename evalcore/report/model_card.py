"""The README of an exported model."""

from typing import Any

import yaml

from evalcore.analysis.columns import Column, metric_title
from evalcore.analysis.marks import run_marks
from evalcore.config.run import RunResult, RunSpec
from evalcore.data.kind import kind_of
from evalcore.report.escape import markdown
from evalcore.report.methods import paragraph
from evalcore.report.sheet import Sheet
from evalcore.report.words import count, number
from evalcore.results.protocol_results import Reading


def model_card(
    sheet: Sheet, reading: Reading, column: Column, spec: RunSpec, result: RunResult, sentences: list[str]
) -> str:
    """`sheet` has the recipe's row in that column. `result` is that of the very weights beside the card."""
    task, (row,) = column.task, sheet.table.rows
    about: dict[str, Any] = {"tags": ["evalcore"]} | (
        {"library_name": "transformers"} if spec.run_type.uses_transformer else {}
    )
    if spec.model.is_on_hub:
        about["base_model"] = spec.model.source
    scores = [
        f"| {split} | {scored.rows:,} | {markdown(metric_title(task, metric))} | {number(value, 2)} |"
        for split, scored in result.splits.items()
        for metric, value in scored.metrics.items()
    ]
    figure = row.figures[column.title]
    if figure.spread is not None:
        spread = f"with a standard deviation of {number(figure.spread, 2)}"
        sentences = [
            *sentences,
            f"Over {count(figure.seeds, 'seed')}, the recipe's {reading.protocol.centre} is {number(figure.value, 2)} "
            f"({column.detail}), {spread}.",
        ]
    limits = [str(mark) for mark in run_marks(result, column.split)] + list(filter(None, [task.caveat]))
    limits += (
        ["This run collapsed: it is no better than one constant answer."]
        if result.splits[column.split].collapsed
        else []
    )
    labels = f" Its labels are {', '.join(kind_of(task).output_names)}." if task.labels else ""
    parts = [
        f"---\n{yaml.safe_dump(about)}---",
        f"# {markdown(row.name)} on {markdown(task.title)}",
        markdown(f"A {task.kind} model from the study {reading.results.name}.{labels} {' '.join(sentences)}"),
        "## Scores of these weights",
        "\n".join(["| split | examples | metric | score |", "|---|--:|---|--:|", *scores]),
        "\n".join(f"- {markdown(limit)}" for limit in limits),
        "## Use",
        "```sh\nevalcore predict THIS_FOLDER file.csv\n```",
        _use(spec, result),
        "## Training",
        markdown(paragraph(reading, sheet).strip()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _use(spec: RunSpec, result: RunResult) -> str:
    threshold = result.provenance.threshold
    picked = f" A label applies above a probability of {threshold}." if threshold else ""
    if not spec.run_type.uses_transformer:
        return (
            f"It is not a transformers model: `tfidf.json` has its n-grams, and `model.safetensors` the rest.{picked}"
        )
    auto_class, pooling, scale = kind_of(spec.data.task).auto_class, spec.training.pooling, spec.data.task.score_scale
    if pooling:
        auto_class = "AutoModelForTokenClassification"
        whose = "the mean of its tokens'" if pooling == "mean" else f"its {pooling} token's"
        picked += f" A text's logits are {whose}, so the text-classification pipeline does not fit it."
    if scale:
        picked += " Its score is in the unit of the training file. If its config has a `score_offset`, add that."
    return (
        f"Stock transformers loads it with `{auto_class}` and `AutoTokenizer`. Cut inputs to "
        f"{spec.training.max_length} tokens.{picked} A decoder needs its input between `<|start|>` and "
        "`<|extract|>`, and a task with options or long contexts needs the layout that `evalcore predict` gives it."
    )
