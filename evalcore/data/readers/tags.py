"""Tagging schemes such as BIO and BILOU, and the entities that they mark."""

import re
from collections import Counter
from collections.abc import Sequence

WORD_COLUMNS = ("tokens", "words", "token", "word", "form")
TAG_COLUMNS = ("ner_tags", "tags", "ner", "labels", "label", "ner_tag", "tag")
WORD_CLASS_COLUMNS = ("upos", "pos_tags", "pos", "pos_tag", "xpos")
TAG = re.compile(r"O|[BIESLU]-\S.*")
_PREFIXED = re.compile(r"([BIESLUM])[-_](\S.*)|([BIES])", re.IGNORECASE)
_SUFFIXED = re.compile(r"(\S+)[-_]([BIESLUM])")
_TYPE = re.compile(r"[^\W\d][\w./-]*")

Entity = tuple[int, int, str]
"""The index of its first word, the index after its last word, and its type."""


def entities_of(tags: Sequence[str]) -> list[Entity]:
    """Return the entities that a sentence's tags mark. An I- tag that continues nothing starts an entity."""
    found: list[Entity] = []
    open_type = None
    for index, tag in enumerate(tags):
        if tag[:1] in "IEL" and tag[2:] == open_type:
            found[-1] = (found[-1][0], index + 1, tag[2:])
        elif tag != "O":
            found.append((index, index + 1, tag[2:]))
        open_type = tag[2:] if tag[:1] in "BI" else None
    return found


def standard_tags(rows: Sequence[Sequence[str]]) -> list[list[str]]:
    """Respell tags as O or as X-TYPE. A tag that fits no scheme is left unchanged, for the caller to refuse."""
    spellings = _standard_spellings({tag for row in rows for tag in row}, bare=True)
    return [[spellings[tag] for tag in row] for row in rows]


def are_tags(values: Sequence[str], share: float = 1, bare: bool = True) -> bool:
    """Return whether values are tags. Bare types (the IO scheme) look like classes, so most values must then be O."""
    outside = sum(value.strip() in ("O", "o") for value in values)
    spellings = _standard_spellings(set(values), bare and outside > len(values) / 2)
    return outside > 0 and sum(bool(TAG.fullmatch(spellings[value])) for value in values) >= share * len(values)


def are_word_classes(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether each word has a class of its own. Entity tags with a typo are not, and neither are bare ids."""
    counts = Counter(tag.strip() for row in rows for tag in row)
    spellings = _standard_spellings(set(counts), bare=False)
    plain = [tag for tag in counts if not (TAG.fullmatch(spellings[tag]) or tag.lstrip("-").isdecimal())]
    # Bare types of entity are plain too, but they come with O on many words.
    return sum(counts[tag] for tag in plain) > counts.total() / 2 and counts["O"] + counts["o"] < counts.total() / 6


def _standard_spellings(tags: set[str], bare: bool) -> dict[str, str]:
    found = {}
    for tag in tags:
        prefixed = _PREFIXED.fullmatch(tag.strip())
        if prefixed:
            letter = (prefixed[1] or prefixed[3]).upper()
            name = prefixed[2] or "ENTITY"
        elif suffixed := _SUFFIXED.fullmatch(tag.strip()):
            name, letter = suffixed.groups()
        else:
            found[tag] = "O" if tag.strip() == "o" else tag.strip()
            continue
        found[tag] = f"{letter.replace('M', 'I')}-{name}"
    has_prefixes = any(spelling != "O" and TAG.fullmatch(spelling) for spelling in found.values())
    if bare and "O" in found.values() and not has_prefixes:
        return {tag: f"I-{name}" if name != "O" and _TYPE.fullmatch(name) else name for tag, name in found.items()}
    return found
