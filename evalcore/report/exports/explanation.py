"""Where each gap lies, as CSV, Markdown or LaTeX."""

from collections.abc import Sequence

from evalcore.analysis.explanation import SliceGap
from evalcore.report.escape import latex, markdown
from evalcore.report.explanations import NAMED_NOTE, NOTE, explained_gaps, explanation_frame, gap_sentence, printed_rows
from evalcore.report.exports.csv import rounded_csv
from evalcore.report.sheet import Sheet
from evalcore.results.explaining import ExplainedGap
from evalcore.results.protocol_results import ProtocolResults

Gaps = Sequence[tuple[ExplainedGap, list[SliceGap]]]


def heading(sheet: Sheet, gap: ExplainedGap) -> str:
    recipe, baseline = (sheet.names.get(name, name) for name in (gap.recipe, gap.baseline))
    title = f"{recipe} against {baseline} on {sheet.titles.get(gap.column.title, gap.column.title)}"
    return f"{title}. {gap_sentence(sheet, gap)}" if gap.explanation or gap.reason else f"{title}, in {gap.metric}."


def note(gaps: Gaps) -> str:
    return NOTE if any(gap.explanation or gap.reason for gap, _ in gaps) else NAMED_NOTE


def as_csv(sheet: Sheet, gaps: Gaps) -> str:
    return rounded_csv(explanation_frame(sheet, gaps), sheet, ["confidence %"])


def as_markdown(sheet: Sheet, gaps: Gaps) -> str:
    parts = []
    for gap, slices in gaps:
        parts.append(markdown(heading(sheet, gap)))
        if slices:
            head, *body = ([markdown(text) for text in row] for row in printed_rows(sheet, slices))
            parts.append(
                "\n".join(f"| {' | '.join(row)} |" for row in (head, [":--", "--:", "--:", "--:", ":--"], *body))
            )
    return "\n\n".join([*parts, markdown(note(gaps))]) + "\n"


def as_latex(sheet: Sheet, gaps: Gaps) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for gap, slices in (pair for pair in gaps if pair[1]):
        printed = printed_rows(sheet, slices)
        signed = ([name, *(text.replace("-", "−") for text in figures)] for name, *figures in printed)
        head, *body = (" & ".join(map(latex, row)) + r" \\" for row in signed)
        lines += [r"\begin{table*}", r"\centering\small", r"\begin{tabular}{p{130pt}rrrl}", r"\toprule", head]
        lines += [r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
        lines += [rf"\caption{{{latex(heading(sheet, gap))} {latex(note(gaps))}}}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def as_json(sheet: Sheet, gaps: Gaps) -> str:
    return explanation_frame(sheet, gaps).to_json(orient="records", indent=1, force_ascii=False) + "\n"


WRITERS = {"csv": as_csv, "md": as_markdown, "latex": as_latex, "json": as_json}


def to_explanation(sheet: Sheet, protocol_results: ProtocolResults) -> str:
    return as_csv(sheet, explained_gaps(sheet, protocol_results))
