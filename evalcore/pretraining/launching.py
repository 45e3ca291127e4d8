"""From a pre-training's settings to a queued job, and from its checkpoints to a study."""

import importlib.util
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evalcore.config.checkpoint import ModelFacts, file_digest
from evalcore.config.cluster import THIS_MACHINE, Cluster
from evalcore.config.machine import Machine
from evalcore.data.readers.text import is_code_page
from evalcore.errors import EvalcoreError, Message
from evalcore.planning.checkpoints import resolve_in
from evalcore.planning.estimate import arithmetic_seconds
from evalcore.planning.plan import check_cluster
from evalcore.planning.probing import probe
from evalcore.pretraining.config import HUB_CORPUS, CorpusFile, Pretraining, PretrainSpec
from evalcore.pretraining.corpus import download_corpus, encoding_of, text_files
from evalcore.scheduler.daemon import ensure_scheduler
from evalcore.store import pretrainings, queue
from evalcore.store.files import read_table
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expanded, hub_name
from evalcore.system.processes import in_subprocess

_SMALLEST_CORPUS = 2000
_BYTES_PER_TOKEN = 4
_ROOMY = 20
"""With fewer held-out bytes than this for each token of a window, only tokenising shows whether they fill one."""


@dataclass(frozen=True)
class PretrainPlan:
    spec: PretrainSpec
    seconds: float
    machine: Machine
    warnings: list[str]

    @property
    def epochs(self) -> float:
        """About how often it goes through the corpus."""
        settings = self.spec.settings
        tokens = sum(file.size for file in self.spec.files) / _BYTES_PER_TOKEN
        return settings.sized("steps") * settings.tokens_per_step / tokens


def make_plan(workspace: Workspace, settings: Pretraining, cluster: Cluster = THIS_MACHINE) -> PretrainPlan:
    if settings.split_words and importlib.util.find_spec("spacy") is None:
        raise EvalcoreError(Message("{split_words} needs spaCy. Install it with: pip install spacy"))
    checked = [_checked(path) for source in settings.corpus for path in corpus_files(workspace, source)]
    files = [file for file, _ in checked]
    first_with: dict[str, CorpusFile] = {}
    for file in (file for file in files if file.size):
        if first_with.setdefault(file.digest, file) is not file:
            raise EvalcoreError(
                f"{file.path} has the same text as {first_with[file.digest].path}, so held-out text would be trained "
                "on. Leave one of them out."
            )
    if (size := sum(file.size for file in files)) < _SMALLEST_CORPUS:
        raise EvalcoreError(f"The corpus has only {size:,} bytes, which is too little to train on.")
    model = settings.start_from or settings.tokenizer
    source = resolve_in(workspace, model) if model else None
    probed = probe(workspace, {source: model} if source and model else {})
    facts = probed.facts[source] if source else None
    _, machine = check_cluster(workspace, cluster, probed.machine)
    if settings.start_from and facts:
        _check_start(settings, facts)
    spec = PretrainSpec(settings=settings, files=files, source=source)
    if size * settings.holdout < _ROOMY * settings.sized("context"):
        in_subprocess(_try_corpus)(spec)
    warnings = [machine.warning] if machine.warning else []
    if guessed := [f"{file.path} as {encoding}" for file, encoding in checked if is_code_page(encoding)]:
        more = f", and {len(guessed) - 3:,} more files likewise" if len(guessed) > 3 else ""
        warnings.append(f"Not UTF-8, so read by a guess: {', '.join(guessed[:3])}{more}. To be sure, save as UTF-8.")
    return PretrainPlan(spec, _seconds(settings, size, facts, machine), machine, warnings)


def _try_corpus(spec: PretrainSpec) -> None:
    from evalcore.pretraining.training.setup import try_corpus

    try_corpus(spec)


def corpus_files(workspace: Workspace, source: str) -> list[Path]:
    if not source.startswith(HUB_CORPUS):
        return text_files(expanded(source).absolute())
    try:
        return [in_subprocess(download_corpus)(hub_name(source.removeprefix(HUB_CORPUS)), workspace.data)]
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot use the corpus {}: {}", source, error)) from error


def _checked(path: Path) -> tuple[CorpusFile, str]:
    """With its encoding."""
    try:
        encoding = encoding_of(path)  # first, so that what is no text is refused before it is hashed
        return CorpusFile(path=str(path), digest=file_digest(path).hex(), size=path.stat().st_size), encoding
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error


def _check_start(settings: Pretraining, facts: ModelFacts) -> None:
    if not facts.causal:
        raise EvalcoreError(
            Message("{start_from}: a {} model is an encoder, and pre-training is for decoders.", facts.family)
        )
    if settings.sized("context") > facts.max_length:
        raise EvalcoreError(
            Message(
                "{context}: {start_from} takes at most {} tokens, not {}.", facts.max_length, settings.sized("context")
            )
        )


def _seconds(settings: Pretraining, size: int, facts: ModelFacts | None, machine: Machine) -> float:
    width = facts.width if facts and settings.start_from else settings.sized("width")
    layers = facts.parameters_per_token if facts and settings.start_from else 12 * settings.sized("layers") * width**2
    weights = layers + width * (facts.vocabulary if facts else settings.sized("vocabulary"))
    operations = 6 * weights * settings.sized("steps") * settings.tokens_per_step
    return 5 + size / 3e5 + arithmetic_seconds(operations, width, settings.precision, machine)


def launch(workspace: Workspace, plan: PretrainPlan) -> str:
    """Returns a notice if a stopped pre-training had the name."""
    job = queue.Job(plan.spec.id, plan.spec, plan.seconds, plan.machine.cluster)
    moved_to = pretrainings.save(workspace, plan.spec.settings, job)
    ensure_scheduler(workspace)
    return f"An unfinished pre-training had this name. It is now '{moved_to}', and can be resumed." if moved_to else ""


def look(workspace: Workspace, name: str) -> pretrainings.Stored:
    ensure_scheduler(workspace, patient=True)
    return pretrainings.find(workspace, name)


def follow(workspace: Workspace, name: str) -> Iterator[pretrainings.Stored]:
    while (stored := look(workspace, name)).active:
        yield stored
        time.sleep(0.5)
    yield stored


def curve(stored: pretrainings.Stored) -> pd.DataFrame:
    return read_table(stored.folder, "curve") if stored.result else pd.DataFrame(stored.curve)


def speed_and_time_left(stored: pretrainings.Stored) -> tuple[float, float] | None:
    """Tokens per second of late, and seconds to go. None before the first step."""
    speeds = [point["tokens_per_second"] for point in stored.curve if "tokens_per_second" in point]
    if not speeds:
        return None
    settings, speed = stored.settings, statistics.median(speeds[-9:])
    return speed, (1 - stored.fraction) * settings.sized("steps") * settings.tokens_per_step / speed
