"""CoNLL columns: a word on each line with its tag last, and an empty line after each sentence."""

import re

from evalcore.errors import EvalcoreError
from evalcore.tasks.own.tables import RawTable

_ENDS_IN_A_TAG = re.compile(r"[ \t](O|[BIESLU]-\S+)\s*$")


def is_conll(text: str) -> bool:
    lines = [line for line in text[:20_000].split("\n")[:-1] if line.strip() and not line.startswith("#")]
    tags = [found[1] for line in lines if (found := _ENDS_IN_A_TAG.search(line))]
    return len(tags) > 0.9 * len(lines) and "O" in tags


def read_conll(text: str, source: str) -> RawTable:
    """The columns are `tokens`, `column 2` and so on, and `tags`. Each holds a list for each sentence."""
    sentences: dict[int, list[list[str]]] = {}
    sentence: list[list[str]] = []
    width = markers = 0
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            sentence = []
        elif line.startswith("-DOCSTART-") or (line[0] == "#" and not sentence and not _ENDS_IN_A_TAG.search(line)):
            markers += 1
        else:
            line = line.rstrip()
            fields = line.split("\t") if "\t" in line else re.split(" +", line.lstrip(" "))
            width = width or max(len(fields), 2)
            if len(fields) != width:
                raise EvalcoreError(f"{source}, line {number}: {len(fields)} fields where {width} are expected.")
            if not sentence:
                sentences[number] = sentence
            sentence.append(fields)
    names = ["tokens", *(f"column {number}" for number in range(2, width)), "tags"]
    columns = {name: [[word[i] for word in words] for words in sentences.values()] for i, name in enumerate(names)}
    notes = [f"{markers:,} comments and -DOCSTART- lines of {source} are not words."] if markers else []
    return RawTable(source, columns, [f"the sentence from line {number}" for number in sentences], notes)
