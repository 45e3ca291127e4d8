"""Convert a spaCy DocBin to JSON Lines. Call this in a subprocess, because spaCy imports torch."""

import json
from importlib.util import find_spec

from evalcore.errors import EvalcoreError, one_line


def as_json_lines(path: str) -> str:
    if not find_spec("spacy"):
        raise EvalcoreError(f"Reading {path} needs spaCy. Install it with `pip install spacy`.")
    from spacy.tokens import DocBin
    from spacy.vocab import Vocab

    try:
        docs = list(DocBin().from_disk(path).get_docs(Vocab()))
    except (ValueError, KeyError, TypeError) as error:
        raise EvalcoreError(f"{path} is not a DocBin of spaCy: {one_line(error)}") from error
    rows = (
        {"text": doc.text, "entities": [[entity.start_char, entity.end_char, entity.label_] for entity in doc.ents]}
        | ({"cats": doc.cats} if doc.cats else {})
        for doc in docs
    )
    return "\n".join(map(json.dumps, rows))
