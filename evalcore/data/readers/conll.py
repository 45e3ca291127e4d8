"""CoNLL columns: a word on each line with its tags, and an empty line after each sentence."""

import re
from itertools import pairwise

from evalcore.data.readers.tables import Place, RawTable, normalise_name
from evalcore.data.readers.tags import TAG_COLUMNS, WORD_COLUMNS, are_tags, entities_of, standard_tags
from evalcore.errors import EvalcoreError
from evalcore.notes import Note

LAST_TAGS = "last tags"
"""The name of the second of two columns that could each be the labels. conlleval keeps predictions there."""
_CHUNKS = {"NP", "VP", "PP"}
_CONLLU = ("number", "tokens", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
Column = list[list[str]]


def is_conll(text: str) -> bool:
    lines = text[:20_000].strip("\n").split("\n")[:-1]
    rows = [_fields(line) for line in lines if line.strip() and not line.startswith(("#", "-DOCSTART-"))][1:]
    rows = [row for row in rows if len(row) == len(rows[len(rows) // 2])] if rows else []
    has_tags = any(are_tags(column, share=0.9) for column in list(zip(*rows, strict=True))[1:])
    is_one_block = len(lines) > 200 and all(map(str.strip, lines))
    has_tags = has_tags or _has_word_classes(lines, rows)
    return has_tags and len(rows) > 0.5 * sum(map(bool, lines)) and not is_one_block and not _has_sentence_column(lines)


def _has_word_classes(lines: list[str], rows: list[list[str]]) -> bool:
    """Return whether the lines come in several blocks, and each has a single word and one of a few classes."""
    blocks = sum(not line.strip() and bool(before.strip()) for before, line in pairwise(lines))
    if blocks < 2 or len(rows) < 3 * blocks or len(rows[0]) < 2:
        return False
    if len(rows[0]) == len(_CONLLU):
        return _is_numbering([[row[0] for row in rows]])
    are_single = sum(" " not in "".join(row) for row in rows) > 0.9 * len(rows)
    return are_single and len({row[-1] for row in rows}) <= min(100, len(rows) / 2)


def _has_sentence_column(lines: list[str]) -> bool:
    """Return whether this is a table with a word on each row: it has a header and no empty lines."""
    return all(map(str.strip, lines)) and _is_header(_fields(lines[0]))


def _is_header(fields: list[str]) -> bool:
    names = set(map(normalise_name, fields))
    return bool(names & set(map(normalise_name, WORD_COLUMNS)) and names & set(map(normalise_name, TAG_COLUMNS)))


def _fields(line: str) -> list[str]:
    line = line.rstrip()
    return line.split("\t") if "\t" in line else re.split(" +", line.lstrip(" "))


def read_conll(text: str, source: str) -> RawTable:
    """Read the columns `tokens`, `tags`, `column 2` and so on. Each holds one list for each sentence."""
    sentences: dict[int, list[list[str]]] = {}
    sentence: list[list[str]] = []
    width = 0
    markers = 0
    for number, line in enumerate(text.split("\n"), start=1):
        fields = _fields(line)
        is_comment = line.startswith("#") and not sentence and not _is_tagged_word(line, fields, width)
        if not line.strip():
            sentence = []
        elif line.startswith("-DOCSTART-") or is_comment or (not width and _is_header(fields)):
            markers += 1
        else:
            width = width or max(len(fields), 2)
            if len(fields) != width:
                raise EvalcoreError(f"{source}, line {number}: {len(fields)} fields where {width} are expected.")
            if not sentence and sentence is not next(reversed(sentences.values()), None):
                sentences[number] = sentence
            # CoNLL-U has further lines for a contraction, as 1-2, and for a word that is left out, as 8.1.
            if not (width == len(_CONLLU) and re.fullmatch(r"\d+[.-]\d+", fields[0]) and fields[6] == "_"):
                sentence.append(fields)
    columns = [[[word[index] for word in words] for words in sentences.values()] for index in range(width)]
    notes = [Note.of("conll_markers", count=markers, file=source)] if markers else []
    places = [Place("the sentence from line", number) for number in sentences]
    return RawTable(source, dict(zip(_names(columns), columns, strict=True)), places, notes)


def _is_tagged_word(line: str, fields: list[str], width: int) -> bool:
    """Return whether a line that starts with # is a word, such as a hashtag, and not a comment."""
    return are_tags([fields[-1], "O", "B-X"], bare=False) or ("\t" in line and len(fields) == width)


def _names(columns: list[Column]) -> list[str]:
    """Name the columns. If several could be the tags, none is named `tags`, so that the user is asked."""
    names = [f"column {index + 1}" for index in range(len(columns))]
    if not columns:
        return names
    first = next((index for index, column in enumerate(columns[:-1]) if not _is_numbering(column)), 0)
    names[first] = "tokens"
    tagged = [i for i in range(first + 1, len(columns)) if are_tags([tag for tags in columns[i] for tag in tags])]
    if not tagged and len(columns) == len(_CONLLU) and first == 1:
        return list(_CONLLU)
    found = {index: _entities(columns[index]) for index in tagged}
    tagged = [index for index in tagged if not {name for *_, name in found[index]} & _CHUNKS] or tagged
    if len(tagged) < 2 or all(_is_nested(found[index], found[tagged[0]]) for index in tagged[1:]):
        names[tagged[0] if tagged else -1] = "tags"
    elif len(tagged) == 2:
        names[tagged[1]] = LAST_TAGS
    return names


def _is_numbering(column: Column) -> bool:
    """Return whether a column numbers the words or the sentences."""
    return all(re.fullmatch(r"\d+([.:-]\d+)?", word) for words in column for word in words)


def _entities(column: Column) -> set[tuple[int, int, int, str]]:
    return {(row, *entity) for row, tags in enumerate(standard_tags(column)) for entity in entities_of(tags)}


def _is_nested(inner: set[tuple[int, int, int, str]], outer: set[tuple[int, int, int, str]]) -> bool:
    """Return whether `inner` is a layer of nested entities. A system's predictions would mostly equal `outer`."""
    covered = {(row, word) for row, first, end, _ in outer for word in range(first, end)}
    inside = [entity for entity in inner - outer if entity[:2] in covered]
    return len(inside) >= 0.8 * len(inner)
