"""Read Label Studio's exports. JSON has a record for each task. JSON-MIN and CSV have one for each annotation."""

from dataclasses import replace
from typing import Any

from evalcore.data.readers import values
from evalcore.data.readers.annotations import UNLABELLED, lists_to_classes, merge_annotations
from evalcore.data.readers.tables import RawTable, is_blank
from evalcore.data.user.columns import LABELS, first_column
from evalcore.errors import EvalcoreError, one_line

_BOOKKEEPING = ("annotation_id", "annotator", "created_at", "updated_at", "lead_time", "agreement")


def from_label_studio(table: RawTable) -> RawTable | None:
    try:
        annotations = table.columns.get("annotations") or table.columns.get("completions")  # its name before 1.0
        if annotations and isinstance(table.columns.get("data", [None])[0], dict):
            return _from_tasks(table, annotations)
        if {"annotation_id", "annotator", "id"} <= table.columns.keys():
            return _from_annotations(table)
    except (KeyError, TypeError, AttributeError) as error:
        raise EvalcoreError(f"{table.source} is not in Label Studio's format: {one_line(error)}.") from error
    return None


def _from_tasks(table: RawTable, by_task: list[Any]) -> RawTable:
    """Read the JSON export. A model's `predictions` and skipped annotations are not used as labels."""
    records = []
    places = []
    keys = []
    unusable = {}
    controls = {}
    for index, place in enumerate(table.places):
        annotations = [one for one in by_task[index] or () if not one.get("was_cancelled")]
        annotations = [one for one in annotations if one.get("ground_truth")] or annotations
        task = ({"id": table.columns["id"][index]} if "id" in table.columns else {}) | table.columns["data"][index]
        if not annotations:
            unusable[place] = UNLABELLED
        for annotation in annotations or [{"result": []}]:
            found: dict[str, list[Any]] = {}
            for result in annotation["result"]:
                if result.get("type") != "relation":
                    controls[result["from_name"]] = result["type"]
                    found.setdefault(result["from_name"], []).extend(_values(result, table.where(index)))
            records.append((task, found))
            places.append(place)
            keys.append(index)
    names = dict.fromkeys(name for task, _ in records for name in task)
    columns = {name: [task.get(name) for task, _ in records] for name in names}
    columns |= {name: [found.get(name, []) for _, found in records] for name in controls}
    table = replace(table, columns=columns, places=places, unusable=unusable)
    labelling = [name for name, control in controls.items() if control != "textarea"]
    table = merge_annotations(table, keys, labelling)
    for name in (name for name in labelling if controls[name] != "labels"):
        classes = lists_to_classes(table, name)
        table = classes if len(labelling) == 1 else replace(table, columns=classes.columns)
    return table


def _values(result: dict[str, Any], where: str) -> list[Any]:
    value = result["value"]
    control = result["type"]
    if control == "labels":
        span = {"start": value["start"], "end": value["end"], "text": value.get("text")}
        return [span | {"label": label} for label in value["labels"]]
    if control == "taxonomy":
        return [" > ".join(path) for path in value["taxonomy"]]
    if control in ("choices", "textarea"):
        return value["choices" if control == "choices" else "text"]
    if control in ("rating", "number"):
        return [value[control]]
    raise EvalcoreError(f"{where}: Label Studio's results of the type '{control}' cannot be read.")


def _from_annotations(table: RawTable) -> RawTable:
    """Read JSON-MIN or CSV. One choice is a string, several are {"choices": [...]}, and entities are a list."""
    columns = {name: column for name, column in table.columns.items() if name not in _BOOKKEEPING}
    labelling = []
    for name, column in columns.items():
        cells = list(map(values.parse_nested, column))
        if any(isinstance(cell, dict) and "choices" in cell for cell in cells):
            columns[name] = [c["choices"] if isinstance(c, dict) else [] if is_blank(c) else [c] for c in cells]
            labelling.append(name)
        elif any(isinstance(cell, list) and cell and isinstance(cell[0], dict) for cell in cells):
            columns[name] = [[] if is_blank(cell) else cell for cell in cells]
            labelling.append(name)
    ids = table.columns["annotation_id"]
    unusable = {place: UNLABELLED for place, given in zip(table.places, ids, strict=True) if is_blank(given)}
    table = replace(table, columns=columns, unusable=unusable)
    if not labelling:
        choice = first_column(table, (*LABELS, "choice"))
        if choice:
            labelling = [choice]
            cells = table.columns[choice]
            unusable |= {place: UNLABELLED for place, cell in zip(table.places, cells, strict=True) if is_blank(cell)}
    return merge_annotations(table, list(map(str, columns["id"])), labelling or list(columns))
