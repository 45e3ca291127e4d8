"""From a file's rows to a row for each example, whichever tool wrote them."""

from dataclasses import replace
from itertools import pairwise

from evalcore.tasks.own import annotations, label_studio, values
from evalcore.tasks.own.columns import TEXTS, first_column
from evalcore.tasks.own.source import AmbiguousDataError
from evalcore.tasks.own.tables import RawTable, is_blank
from evalcore.tasks.own.tags import TAG_COLUMNS, WORD_COLUMNS, are_tags

_SENTENCES = ("sentence id", "sent id", "sentence", "sent", "sentence idx", "sentence no", "doc id", "document")


def as_examples(table: RawTable, label: str | None = None, sentence: str | None = None) -> RawTable:
    """Each reader knows its format, or gives None."""
    for reader in (label_studio.read, annotations.from_prodigy, annotations.from_doccano, annotations.from_spacy):
        if found := reader(table):
            return found
    return as_sentences(table, label, sentence) or table


def as_sentences(table: RawTable, label: str | None, sentence: str | None) -> RawTable | None:
    """A table with a word on each row. A column names each word's sentence, or only its first, or empty rows end it."""
    tags = table.find(label) if label else first_column(table, TAG_COLUMNS)
    words = first_column(table, (*WORD_COLUMNS, *TEXTS), [tags])
    cells = [table.columns[name][:5000] for name in (words, tags) if name]
    has_single_words = all(not isinstance(v, list) and len(str(v).split()) < 2 for column in cells for v in column)
    if not (sentence or (tags and words and has_single_words and are_tags(list(map(str, cells[1])), share=0.9))):
        return None
    if column := table.need(sentence) if sentence else first_column(table, _SENTENCES, [words]):
        starts, last = [], None
        for index, name in enumerate(table.columns[column]):
            if not index or (not is_blank(name) and name != last):
                starts.append(index)
                last = name
    else:
        numbers = [int(place.split()[1]) for place in table.places]
        starts = [0, *(index + 1 for index, (one, other) in enumerate(pairwise(numbers)) if other > one + 1)]
        if len(starts) == 1:
            raise AmbiguousDataError(
                f"{table.source} has a word on each row, and the columns {', '.join(table.columns)}.",
                "Name the one that says which sentence a word is in with `sentence`.",
                "sentence",
            )
    for name in filter(None, (words, tags)):
        values.filled(table, name)
    bounds = list(pairwise([*starts, len(table.places)]))
    columns = {}
    for name, of_words in table.columns.items():
        is_of_sentence = name not in (words, tags) and _is_constant(of_words, bounds)
        columns[name] = [of_words[first] if is_of_sentence else of_words[first:end] for first, end in bounds]
    places = [f"the sentence from {table.places[first]}" for first in starts]
    return replace(table, columns=columns, places=places)


def _is_constant(column: list[object], bounds: list[tuple[int, int]]) -> bool:
    """Within each sentence, as its document or its speaker is."""
    return all(is_blank(value) or value == column[first] for first, end in bounds for value in column[first:end])
