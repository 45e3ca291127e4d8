"""A hub data set's text, as one file. Runs as its own process, because `datasets` imports torch."""

import hashlib
from pathlib import Path

import datasets

from evalcore.disk import flush, scratch_name
from evalcore.errors import EvalcoreError, suggest
from evalcore.processes import answer


def download(question: dict[str, str]) -> str:
    repository, config, column = [*question["name"].split(":", 2), "", ""][:3]
    rows, column = datasets.load_dataset(repository, config or None, split="train"), column or "text"
    if column not in rows.column_names:
        raise EvalcoreError(f"It has no column '{column}'. {suggest(column, rows.column_names)}")
    root, digest = Path(question["root"]), hashlib.sha256()
    root.mkdir(exist_ok=True)
    scratch = scratch_name(root / "corpus")
    try:
        with scratch.open("wb") as file:
            for batch in rows.select_columns(column).iter(1000):
                if not all(text is None or isinstance(text, str) for text in batch[column]):
                    raise EvalcoreError(f"Its column '{column}' is not text.")
                content = "".join(f"{text}\n\n" for text in batch[column] if text).replace("\0", " ").encode()
                digest.update(content)
                file.write(content)
        flush(scratch)
        return str(scratch.replace(root / f"{digest.hexdigest()[:20]}.txt"))
    finally:
        scratch.unlink(missing_ok=True)


if __name__ == "__main__":
    answer(download)
