"""Whether a small corpus is enough to train on, found by preparing it as the job would."""

import tempfile
from pathlib import Path
from typing import Any

from evalcore.processes import answer
from evalcore.spec.pretraining import PretrainSpec
from evalcore.training.pretraining.setup import prepare_corpus
from evalcore.training.pretraining.tokens import TokenFile


def try_corpus(question: dict[str, Any]) -> None:
    spec = PretrainSpec.model_validate(question)
    with tempfile.TemporaryDirectory() as scratch:
        prepare_corpus(spec, folder := Path(scratch) / "corpus", lambda progress: None)
        for name in ("train", "heldout"):
            TokenFile(folder / f"{name}.bin", spec.settings.sized("context"))


if __name__ == "__main__":
    answer(try_corpus)
