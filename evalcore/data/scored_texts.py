"""Find where a corpus has the texts of scored rows, as whole lines or within its paragraphs."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex

from evalcore.data.dataset import Dataset
from evalcore.data.readers.values import UNSPACED

_WORD = regex.compile(r"\w+")
_FEWEST_WORDS = 5
"""A shorter text counts only as a whole line. Within a longer one it is just a common phrase."""


def _words(text: str) -> tuple[str, ...]:
    text = unicodedata.normalize("NFKC", text).casefold()
    return tuple(_WORD.findall(text if text.isascii() else UNSPACED.sub(r" \g<0> ", text)))


def texts_scored_in(data: Dataset) -> list[str]:
    frames = (data.read(split).filter(["text", "text2"]) for split in data.rows if split != "train")
    return list(dict.fromkeys(text for frame in frames for name in frame for text in frame[name].tolist()))


class ScoredTexts:
    """Case, spacing and punctuation are ignored."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._whole = set(filter(None, map(_words, texts)))
        self._lengths: dict[tuple[str, ...], set[int]] = defaultdict(set)
        """The lengths of the texts that start with these words."""
        for words in self._whole:
            if len(words) >= _FEWEST_WORDS:
                self._lengths[words[:_FEWEST_WORDS]].add(len(words))

    def lines_with_one(self, lines: list[str]) -> set[int]:
        """Return the numbers of the lines of one paragraph that have a scored text, or a part of it."""
        of_lines = list(map(_words, lines))
        words = tuple(word for line in of_lines for word in line)
        if words in self._whole:
            return set(range(len(lines)))
        found = {number for number, line in enumerate(of_lines) if line in self._whole}
        line_of_word = [number for number, line in enumerate(of_lines) for _ in line]
        for start in range(len(words) - _FEWEST_WORDS + 1):
            for length in self._lengths.get(words[start : start + _FEWEST_WORDS], ()):
                if words[start : start + length] in self._whole:
                    found.update(line_of_word[start : start + length])
        return found
