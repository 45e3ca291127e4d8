"""Edits that should not change a text's label. Each is seeded by its text, so it is the same wherever that stands."""

from collections.abc import Callable
from random import Random

import pandas as pd
import regex

from evalcore.data.kind import Kind

Edit = Callable[[str, Random], str]
_TYPO_RATE = 0.2
_LONG_WORD = regex.compile(r"[\pL\pM]{3,}")
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_NEIGHBOURS = {key: row[max(at - 1, 0) : at] + row[at + 1 : at + 2] for row in _KEYBOARD for at, key in enumerate(row)}


def typos(text: str, random: Random) -> str:
    return _LONG_WORD.sub(lambda word: _with_typo(word[0], random) if random.random() < _TYPO_RATE else word[0], text)


def _with_typo(word: str, random: Random) -> str:
    """Only `random()` is used, because Python keeps just that the same across its releases."""
    at = 1 + int(random.random() * (len(word) - 1))
    letter = word[at]
    edits = [
        word[:at] + word[at + 1 :],
        word[:at] + letter + word[at:],
        word[: at - 1] + letter + word[at - 1] + word[at + 1 :],
    ]
    neighbours = _NEIGHBOURS.get(letter.lower())
    if neighbours:
        neighbour = neighbours[int(random.random() * len(neighbours))]
        edits.append(word[:at] + (neighbour.upper() if letter.isupper() else neighbour) + word[at + 1 :])
    return edits[int(random.random() * len(edits))]


def no_punctuation(text: str, random: Random) -> str:
    """An apostrophe is dropped, as people do. Any other mark leaves a space, so that no two words are joined."""
    edited = regex.sub(r"\pP", " ", regex.sub("['’]", "", text))
    return text if edited == text else " ".join(edited.split())


PERTURBATIONS: dict[str, Edit] = {
    "typos": typos,
    "lowercase": lambda text, random: text.lower(),
    "uppercase": lambda text, random: text.upper(),
    "no_punctuation": no_punctuation,
}
DESCRIPTIONS = {
    "typos": "with a typo in one word of five",
    "lowercase": "in lower case",
    "uppercase": "in upper case",
    "no_punctuation": "without punctuation",
}


def perturbed_rows(rows: pd.DataFrame, kind: Kind, edit: Edit) -> pd.DataFrame:
    """Edit the texts. Nothing is edited away, and a word that has a tag stays one word."""
    if "words" in rows:

        def edit_words(words: list[str]) -> list[str]:
            random = Random(" ".join(words))
            return ["".join(edit(word, random).split()) or word for word in words]

        words = rows["words"].map(edit_words)
        return rows.assign(words=words, text=words.map(" ".join))

    def edit_text(text: str) -> str:
        edited = edit(text, Random(text))
        return edited if edited.strip() else text

    return rows.assign(**{name: rows[name].map(edit_text) for name in kind.editable_texts if name in rows})
