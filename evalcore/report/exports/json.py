"""The table as JSON, with each score both unrounded and as printed."""

import json
from dataclasses import asdict
from typing import Any

from evalcore.analysis.table import Row
from evalcore.analysis.verdicts import Verdict
from evalcore.report.sheet import Sheet


def to_json(sheet: Sheet) -> str:
    table = sheet.table
    document = {
        "study": table.name,
        "protocol": table.protocol.name,
        "centre": table.protocol.centre,
        "caption": sheet.caption,
        "columns": [asdict(heading) for heading in table.headings],
        "rows": [
            {
                "recipe": row.name,
                "published_in": row.source or None,
                "reduced": row.reduced,
                "figures": {h.key: _figure(sheet, row, h.key) for h in table.headings if h.key in row.cells},
            }
            for row in table.rows
        ],
        "notes": sheet.notes,
    }
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


def _figure(sheet: Sheet, row: Row, key: str) -> dict[str, Any]:
    score = row.cells[key]
    fields = {
        "value": score.value,
        "printed": sheet.number(score.value, key=key),
        "sd": score.spread,
        "seeds": score.seeds,
    }
    marks = [{"kind": note.mark, "detail": note.text} for note in score.marks]
    verdict = sheet.verdict(row, key)
    if verdict:
        kept = ("baseline", "gap", "outcome", "corrected_p", "seeds_needed", "reason")
        more = ("on_these_examples", "test", "margin", "win_chance", "typical_gap", "interval", "confidence")
        return fields | {
            "marks": marks,
            "verdict": {name: getattr(verdict, name) for name in (*kept, *more)}
            | {"hidden_gap": _without_failed_runs(verdict)}
            | {"failures": verdict.failures and [asdict(one) | {"bound": one.bound} for one in verdict.failures]},
        }
    return fields | {"marks": marks}


def _without_failed_runs(verdict: Verdict) -> dict[str, Any] | None:
    if not (verdict.failures and verdict.has_failed_runs):
        return None
    failed, runs = zip(*((side.failed, side.runs) for side in verdict.failures), strict=True)
    return {"gap": verdict.typical_gap, "failed": failed, "runs": runs}
