"""Peak memory of a pre-training on a folder of text, and on ten times as much.

    python benchmarks/corpus_memory.py FOLDER

Each is a new process that learns a tokenizer, tokenises, shuffles the sentences and trains 20 steps. The larger corpus
repeats the smaller, so it has no new words; BPE's table of words is bounded apart, by learning from a sample.
"""

import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from evalcore.pretraining.config import CorpusFile, Pretraining, PretrainSpec
from evalcore.pretraining.corpus import paragraphs, text_files
from evalcore.runs.checkpoint import file_digest


def measure(source: Path, copies: int) -> str:
    from evalcore.pretraining.training.run import pretrain

    with tempfile.TemporaryDirectory() as folder:
        corpus = Path(folder) / "corpus.txt"
        with corpus.open("w", encoding="utf-8") as file:
            for path in text_files(source) * copies:
                file.writelines(f"{paragraph}\n\n" for paragraph in paragraphs(path))
        whole = CorpusFile(path=str(corpus), digest=file_digest(corpus).hex(), size=corpus.stat().st_size)
        settings = Pretraining(name="memory", corpus=corpus, order="shuffled", steps=20, checkpoints=1)
        result = pretrain(PretrainSpec(settings=settings, files=[whole]), Path(folder) / "run")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return f"{whole.size / 1e6:.1f} MB of text, {sum(result.tokens.values()):,} tokens: peak {peak:.0f} MB"


if __name__ == "__main__":
    for times in (1, 10):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(measure, Path(sys.argv[1]), times).result(), flush=True)
