"""The README of an exported model."""

from typing import Any

import yaml

from evalcore.analysis.columns import Column, metric_title
from evalcore.analysis.marks import run_marks
from evalcore.data.kind import kind_of
from evalcore.notes import texts_of
from evalcore.report.escape import markdown
from evalcore.report.methods import methods_paragraph
from evalcore.report.sheet import Sheet
from evalcore.report.words import format_number, pluralise
from evalcore.results.protocol_results import ProtocolResults
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec


def model_card(
    sheet: Sheet,
    protocol_results: ProtocolResults,
    column: Column,
    spec: RunSpec,
    result: RunResult,
    sentences: list[str],
    how_to_use: str,
) -> str:
    """Write the model card. `sheet` has the recipe's row in `column`, and `result` belongs to the exported weights."""
    task = column.task
    (row,) = sheet.table.rows
    about: dict[str, Any] = {"tags": ["evalcore"]} | (
        {"library_name": "transformers"} if spec.run_type.uses_transformer else {}
    )
    if spec.model.is_on_hub:
        about["base_model"] = spec.model.source
    scores = [
        f"| {markdown(split)} | {scored.rows:,} | {markdown(metric_title(task, metric))} | {format_number(value, 2)} |"
        for split, scored in result.splits.items()
        for metric, value in scored.metrics.items()
    ]
    score = row.cells[column.title]
    if column.split not in result.splits and score.spread is None:
        sentences = [*sentences, f"The recipe scored {format_number(score.value, 2)} ({column.detail})."]
    if score.spread is not None:
        spread = f"with a standard deviation of {format_number(score.spread, 2)}"
        sentences = [
            *sentences,
            f"Over {pluralise(score.seeds, 'seed')}, the recipe's {protocol_results.protocol.centre} is "
            f"{format_number(score.value, 2)} "
            f"({column.detail}), {spread}.",
        ]
    of_task = [other for other in protocol_results.columns if other.task.name == task.name]
    schemas = [task, *(other.task for other in of_task if other.split in result.splits)]
    limits = texts_of((note for schema in schemas for note in schema.notes), "data")
    if column.split in result.splits:
        limits = [*map(str, run_marks(result, column.split)), *limits]
        if result.splits[column.split].collapsed:
            limits.append("This run collapsed: its predictions say nothing about the labels.")
    labels = f" Its labels are {', '.join(kind_of(task).output_names)}." if task.labels else ""
    parts = [
        f"---\n{yaml.safe_dump(about)}---",
        f"# {markdown(row.name)} on {markdown(task.title)}",
        markdown(f"A {task.kind} model from the study {protocol_results.results.name}.{labels} {' '.join(sentences)}"),
        "## Scores of these weights",
        "\n".join(["| split | examples | metric | score |", "|---|--:|---|--:|", *scores]) if scores else "None.",
        "\n".join(f"- {markdown(limit)}" for limit in limits),
        "## Use",
        "```sh\nevalcore predict THIS_FOLDER file.csv\n```",
        how_to_use,
        "## Training",
        markdown(methods_paragraph(protocol_results, sheet).strip()),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"
