"""Tokenise a corpus into files, as a stream."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
import transformers

from evalcore.errors import EvalcoreError
from evalcore.models.cleaning import Cleaning
from evalcore.models.inputs import Inputs, Tokens
from evalcore.pretraining.corpus import split_paragraphs

END_OF_TEXT = "<|endoftext|>"
BPE_CHARACTERS = 50_000_000
"""BPE is learnt from an even sample of about this much text, which bounds its memory."""
_TOKEN = np.dtype("<i4")
_SENTENCE_END = re.compile(r"""(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\b[A-Z])[.!?]+["'”’)\]]*(?=\s)""")


def learn_tokenizer(paths: Sequence[Path], holdout: float, cleaning: Cleaning, size: int) -> Any:
    """Learn a byte-level BPE, which has no unknown tokens. It never sees the held-out text."""
    every = sum(path.stat().st_size for path in paths) // BPE_CHARACTERS + 1
    training = (text for split, _, text in split_paragraphs(paths, holdout) if split == "train")
    bpe = tokenizers.ByteLevelBPETokenizer()
    bpe.train_from_iterator(
        map(cleaning, islice(training, 0, None, every)), size, special_tokens=[END_OF_TEXT], show_progress=False
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer.from_str(bpe.to_str()),
        bos_token=END_OF_TEXT,
        eos_token=END_OF_TEXT,
        split_special_tokens=True,
    )


def write_tokens(
    paths: Sequence[Path],
    holdout: float,
    cleaning: Cleaning,
    tokenizer: Any,
    folder: Path,
    advance: Callable[[int], None],
    closing: list[int] | None = None,
) -> None:
    """Write `train.bin`, `heldout.bin`, and `sentences.bin`, which has the end of each training sentence.

    For an encoder, each paragraph ends in its `closing` tokens. For a decoder, a marker opens each file.
    """
    written = {"train": 0, "heldout": 0}
    last_file = {"train": -1, "heldout": -1}
    with (
        (folder / "train.bin").open("wb") as train,
        (folder / "heldout.bin").open("wb") as heldout,
        (folder / "sentences.bin").open("wb") as sentences,
    ):
        sentences.write(np.zeros(1, "<i8").tobytes())
        for batch in _batches(split_paragraphs(paths, holdout)):
            texts = [cleaning(text) + ("\n" if closing is None else "") for _, _, text in batch]
            encoded = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
            for (split, file, _), text, ids, offsets in zip(
                batch, texts, encoded["input_ids"], encoded["offset_mapping"], strict=True
            ):
                is_new_file = file != last_file[split] and closing is None and tokenizer.eos_token_id is not None
                opening = [tokenizer.eos_token_id] if is_new_file else []
                ids = ids + (closing or [])
                (train if split == "train" else heldout).write(np.array(opening + ids, _TOKEN).tobytes())
                if split == "train":
                    marks = [found.end() for found in _SENTENCE_END.finditer(text.rstrip())]
                    ends = np.unique([*np.searchsorted([start for start, _ in offsets], marks), len(ids)])
                    sentences.write((written[split] + len(opening) + ends).astype("<i8").tobytes())
                written[split] += len(opening) + len(ids)
                last_file[split] = file
            advance(sum(len(text) for _, _, text in batch))


def _batches(paragraphs: Iterator[tuple[str, int, str]]) -> Iterator[list[tuple[str, int, str]]]:
    while batch := list(islice(paragraphs, 128)):
        yield batch


def shuffle_sentences(folder: Path, seed: int) -> None:
    """Rewrite `train.bin` with its sentences in a random order."""
    count = (folder / "sentences.bin").stat().st_size // 8 - 1
    with (
        (folder / "sentences.bin").open("rb", buffering=0) as sentences,
        (folder / "train.bin").open("rb", buffering=0) as source,
        (folder / "shuffled.bin").open("wb") as target,
    ):
        for first in range(0, count, 4096):
            for index in permuted(np.arange(first, min(first + 4096, count)), count, seed).tolist():
                sentences.seek(8 * index)
                start, end = np.frombuffer(sentences.read(16), "<i8") * _TOKEN.itemsize
                source.seek(start)
                target.write(source.read(end - start))
    (folder / "shuffled.bin").replace(folder / "train.bin")


class TokenFile(Inputs):
    """A file of tokens, read as consecutive windows of `context` tokens. Each window is an item."""

    def __init__(self, path: Path, context: int) -> None:
        self._path = path
        self.tokens = path.stat().st_size // _TOKEN.itemsize
        self._context = context
        self.windows = self.tokens // context
        if not self.windows:
            part = "training" if path.stem == "train" else "held-out"
            raise EvalcoreError(
                f"The corpus is too small: its {part} text has {self.tokens:,} tokens, and a window takes {context}. "
                "Add text, shorten the context or hold out more."
            )
        # These are broadcast views, because a corpus may have millions of windows.
        self.lengths, self.targets = (np.broadcast_to(value, self.windows) for value in (context, 0))

    def sequences(self, indices: np.ndarray) -> list[Tokens]:
        return [Tokens(window) for window in self.read(indices)]

    def read(self, indices: np.ndarray) -> np.ndarray:
        """Return [windows, context] tokens. The file is mapped anew each time, so its pages do not stay in memory."""
        return np.memmap(self._path, _TOKEN, "r", shape=(self.windows, self._context))[indices].astype(np.int64)

    def in_random_order(self, first: int, count: int, seed: int) -> np.ndarray:
        """Return `count` window indices from position `first` of an endless order with each window once per epoch."""
        epochs, places = np.divmod(np.arange(first, first + count), self.windows)
        order = [permuted(places[epochs == epoch], self.windows, seed, epoch) for epoch in np.unique(epochs).tolist()]
        return np.concatenate(order)


def permuted(places: np.ndarray, count: int, *seed: int) -> np.ndarray:
    """Return the values at these positions of a shuffled 0 … count − 1, without building the whole permutation.

    A Feistel network permutes the numbers below a power of four. Those that land past `count` go through it again.
    """
    half = np.uint64(max(((count - 1).bit_length() + 1) // 2, 1))
    keys = np.random.RandomState(list(seed)).randint(2**62, size=6, dtype=np.int64).astype(np.uint64)
    mask = (np.uint64(1) << half) - np.uint64(1)
    values = places.astype(np.uint64)
    outside = np.ones(len(values), bool)
    while outside.any():
        left = values[outside] >> half
        right = values[outside] & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
            left, right = right, left ^ (mixed >> (np.uint64(64) - half))
        values[outside] = (left << half) | right
        outside = values >= count
    return values.astype(np.int64)
