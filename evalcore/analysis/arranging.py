"""Apply the user's choice of a table's rows, columns, order and names."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalcore.analysis.table import Row, Table
from evalcore.analysis.verdicts import Verdict
from evalcore.errors import EvalcoreError, suggest_name

_ROWS_AT_A_GLANCE = 6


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


def fold_sweeps(table: Table, baseline: str | None = None) -> Table:
    """Shorten a long table to the baseline and each sweep's best point in the leading column."""
    if len(table.measured) <= _ROWS_AT_A_GLANCE:
        return table
    key = table.leading_key
    place = {name: index for index, (name, _) in enumerate(table.ranking(key))} if key else {}
    families: dict[tuple[str, ...], list[Row]] = {}
    for row in table.rows:
        families.setdefault(row.sweep or (row.name,), []).append(row)
    rows = []
    for family in families.values():
        ranked = [row for row in family if row.name in place]
        if not ranked:
            rows += family
        else:
            best = min(ranked, key=lambda row: place[row.name])
            rows += [replace(best, points=len(family)), *(r for r in family if r.name == baseline and r is not best)]
    return replace(table, rows=rows)
