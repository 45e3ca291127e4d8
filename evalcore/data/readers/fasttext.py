"""fastText's format, where each line has its labels and then its text.

doccano writes it as a CSV file of one column. So a line with a comma or a quote is quoted, and a text may span lines.
A row without labels starts with a space, and the annotators' comments follow the text.
"""

import csv
import io
import re

from evalcore.data.readers.annotations import lists_to_classes
from evalcore.data.readers.tables import Place, RawTable

LABEL = "__label__"
_COMMENT = "__comment__"


def is_fasttext(text: str) -> bool:
    """doccano's unlabelled rows may come first."""
    starts_so = re.match(rf'"?{LABEL}', text) or (
        re.match('"? ', text) and re.search(rf'^"?{LABEL}', text, re.MULTILINE)
    )
    return bool(starts_so)


def labels_in(line: str) -> list[str]:
    return re.findall(rf"{LABEL}(\S+)", line)


def read_fasttext(text: str, source: str) -> RawTable:
    lines = {number: line.partition(_COMMENT)[0] for number, line in _lines(text).items() if line.strip()}
    labels = list(map(labels_in, lines.values()))
    texts = [re.sub(rf"{LABEL}\S+\s*", "", line) for line in lines.values()]
    places = [Place("line", number) for number in lines]
    return lists_to_classes(RawTable(source, {"text": texts, "label": labels}, places), "label")


def _lines(text: str) -> dict[int, str]:
    """Return each row by the line on which it starts."""
    if not re.search(rf'^"({LABEL}| )', text, re.MULTILINE):
        return dict(enumerate(text.split("\n"), start=1))
    reader = csv.reader(io.StringIO(text))
    lines = {}
    number = 1
    for fields in reader:
        lines[number] = ",".join(fields)
        number = reader.line_num + 1
    return lines
