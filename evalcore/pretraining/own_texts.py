"""Make a corpus of a user's own texts, without those that some studies score."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import pandas as pd

from evalcore.config.study_file import load_study
from evalcore.data.catalogue import find_task
from evalcore.data.kind import kind_of
from evalcore.data.readers.files import SUFFIXES, read_table
from evalcore.data.readers.tables import is_blank
from evalcore.data.readers.values import as_text
from evalcore.data.scored_texts import ScoredTexts, texts_scored_in
from evalcore.data.user.columns import KNOWN_NAMES, TEXTS, first_column, guess_texts, prose_column
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.copies import find_copies
from evalcore.errors import EvalcoreError, Message, suggest_name
from evalcore.notes import Note
from evalcore.planning.plan import data_folder, read_scored_data
from evalcore.pretraining.config import Pretraining
from evalcore.pretraining.corpus import paragraphs, store_corpus
from evalcore.store import studies
from evalcore.store.resolved_inputs import ResolvedInputs, load_stored_study
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expand_home

_PARAGRAPHS_AT_ONCE = 100_000


def own_corpus(workspace: Workspace, settings: Pretraining, paths: Sequence[Path]) -> tuple[Path, list[Note]]:
    """Write the corpus into one file of the workspace. Return that, and what the launch says about it."""
    if settings.text_column and not any(map(is_table, paths)):
        raise EvalcoreError(Message("{text_column} is for a corpus with a table, such as a CSV file."))
    notes: list[Note] = []
    texts = [text for study in settings.leave_out for text in _texts_scored_by(workspace, study)]
    scored = ScoredTexts(texts)
    single_texts = kind_of(find_task("sst2").task)
    total = left_out = 0

    def kept() -> Iterator[str]:
        nonlocal total, left_out
        every = (text for path in paths for text in _paragraphs(path, settings.text_column, notes))
        while chunk := [text.splitlines() for text in islice(every, _PARAGRAPHS_AT_ONCE)]:
            lines = pd.DataFrame({"text": [line for of_paragraph in chunk for line in of_paragraph]})
            near_copies = set(lines["text"][find_copies(lines, pd.DataFrame({"text": texts}), single_texts).is_copy])
            for paragraph in chunk:
                is_scored = scored.lines_with_one(paragraph) if texts else set()
                is_scored |= {number for number, line in enumerate(paragraph) if line in near_copies}
                total += len(paragraph)
                left_out += len(is_scored)
                # A gap starts a new paragraph, so that the lines around it spell no other scored text.
                yield "\n".join("" if number in is_scored else line for number, line in enumerate(paragraph))

    path = store_corpus(kept(), workspace.data)
    if texts:
        notes.append(Note.of("corpus_left_out", count=left_out, total=total, studies=settings.leave_out))
    if total and left_out == total:
        raise EvalcoreError(
            Message("{leave_out}: every text of the corpus is scored. Give it a test file, or a cut split.")
        )
    return path, notes


def is_table(path: Path) -> bool:
    return path.suffix.lower().lstrip(".") in set(SUFFIXES) - {"txt"}


def _paragraphs(path: Path, column: str | None, notes: list[Note]) -> Iterator[str]:
    if not is_table(path):
        yield from paragraphs(path)
        return
    table = read_table(path, [*KNOWN_NAMES, *filter(None, [column])])
    pair = guess_texts(table, DatasetConfig(train=str(path), text=column, text2=column and "none"))
    first = table.require_column(pair.text) if pair.text else first_column(table, TEXTS) or prose_column(table, ())
    if not first:
        raise EvalcoreError(Message("{} has no column of texts. Name one with `{text_column}`.", path))
    names = [first] if column or not pair.text2 else [first, pair.text2]
    notes.append(Note.of("columns_read", file=table.source, roles=[f"text: {name}" for name in names]))
    for row in zip(*(table.columns[name] for name in names), strict=True):
        yield from (" ".join(as_text(cell).split()) for cell in row if not is_blank(cell))


def _texts_scored_by(workspace: Workspace, name: str) -> list[str]:
    names = studies.names(workspace)
    if name in names:
        inputs = load_stored_study(workspace, name)[1]
    elif expand_home(name).is_file():
        inputs = read_scored_data(workspace, load_study(name), ResolvedInputs(data_dir=data_folder(None)))
    else:
        raise EvalcoreError(Message("{leave_out}: there is no study or file '{}'. {}", name, suggest_name(name, names)))
    return [text for data in inputs.datasets if not data.is_a_recipes_own for text in texts_scored_in(data)]
