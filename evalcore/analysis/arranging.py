"""Apply the user's choice of a table's rows, columns, order and names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalcore.analysis.runs import group_by
from evalcore.analysis.table import Table
from evalcore.analysis.verdicts import Verdict
from evalcore.errors import EvalcoreError, suggest_name

_ROWS_AT_A_GLANCE = 12


def arrange_table(
    table: Table, verdicts: Sequence[Verdict], rows: Sequence[str], columns: Sequence[str], names: Mapping[str, str]
) -> tuple[Table, list[Verdict]]:
    """Select, order and rename. Empty `rows` or `columns` keep all. AVG and corrections still cover everything."""
    by_name = {row.name: row for row in table.rows}
    by_key = {heading.key: heading for heading in table.headings}
    known: Mapping[str, object]
    for what, asked, known in (
        ("row", rows, by_name),
        ("column", columns, by_key),
        ("row or column", names, by_name | by_key),
    ):
        name = min(set(asked) - known.keys(), default=None)
        if name is not None:
            raise EvalcoreError(f"The table has no {what} '{name}'. {suggest_name(name, known)}")

    def shown(name: str) -> str:
        new = " ".join(names.get(name, "").split()) or name
        is_published = name in by_name and by_name[name].source
        return f"{new} (published)" if is_published and not new.endswith("(published)") else new

    arranged = replace(
        table,
        rows=[replace(by_name[name], name=shown(name), renamed_from=name) for name in rows or by_name],
        # An AVG over fewer tasks keeps saying so.
        headings=[
            replace(by_key[key], title=by_key[key].title.replace(key, shown(key), 1)) for key in columns or by_key
        ],
    )
    for name, count in (
        Counter(map(shown, {*(rows or by_name), *(verdict.baseline for verdict in verdicts)}))
        | Counter(h.title for h in arranged.headings)
    ).items():
        if count > 1:
            raise EvalcoreError(f"Two rows or columns would both be named '{name}'.")
    # A hidden row loses its name, so that its verdicts cannot be mistaken for those of a renamed row.
    kept = {row.recipe: row.name for row in arranged.rows}
    return arranged, [
        replace(verdict, recipe=kept.get(verdict.recipe, ""), baseline=shown(verdict.baseline)) for verdict in verdicts
    ]


def without_empty_columns(table: Table) -> Table:
    filled = [heading for heading in table.headings if any(heading.key in row.cells for row in table.rows)]
    return replace(table, headings=filled or table.headings)


def fold_sweeps(table: Table, holdout_scores: Mapping[str, float], baseline: str | None = None) -> Table:
    """Shorten a long table to the baseline and one point of each sweep.

    That is the best point on the holdout. The best of the reported scores would flatter the sweep, so without a
    holdout it is the point with the middle score.
    """
    if len(table.measured) <= _ROWS_AT_A_GLANCE:
        return table
    key = table.leading_key
    place = {name: index for index, (name, _) in enumerate(table.ranking(key))} if key else {}
    rows = []
    for family in group_by(table.rows, lambda row: row.sweep or (row.name,)).values():
        ranked = sorted((row for row in family if row.name in place), key=lambda row: place[row.name])
        if not ranked:
            rows += family
            continue
        has_holdout = all(row.name in holdout_scores for row in ranked)
        shown = ranked[len(ranked) // 2]
        if has_holdout:
            shown = max((row for row in family if row.name in place), key=lambda row: holdout_scores[row.name])
        rows.append(replace(shown, points=len(family), is_best_on_holdout=has_holdout))
        rows += [row for row in family if row.name == baseline and row is not shown]
    return replace(table, rows=rows)
