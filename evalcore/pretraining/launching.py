"""Check a pre-training's settings, queue it, and follow its progress."""

import importlib.util
import math
import statistics
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from evalcore.config.cluster import THIS_MACHINE, Cluster
from evalcore.config.model_facts import ModelFacts
from evalcore.data.readers.text import is_code_page
from evalcore.errors import EvalcoreError, Message
from evalcore.notes import Note, texts_of
from evalcore.planning.checkpoints import resolve_model
from evalcore.planning.estimate import arithmetic_seconds
from evalcore.planning.plan import check_cluster
from evalcore.planning.probing import probe
from evalcore.pretraining.config import HUB_CORPUS, CorpusFile, Pretraining, PretrainSpec
from evalcore.pretraining.corpus import download_corpus, encoding_of, text_files
from evalcore.pretraining.own_texts import is_table, own_corpus
from evalcore.runs.checkpoint import file_digest
from evalcore.runs.machine import Machine
from evalcore.scheduler.daemon import ensure_scheduler, starting_early
from evalcore.store import pretrainings
from evalcore.store.files import read_run_table
from evalcore.store.job import Job
from evalcore.store.workspace import Workspace
from evalcore.system.paths import expand_home, require_hub_name
from evalcore.system.processes import NamedFunction, in_subprocess

_SMALLEST_CORPUS = 2000
_BYTES_PER_TOKEN = 4
_RATE_TO_ADAPT = 5e-5
_PASSES_TO_ADAPT = 10
_SAFE_BYTES_PER_TOKEN = 20
"""Below this many held-out bytes per token of a window, only tokenising shows whether they fill one window."""


@dataclass(frozen=True)
class PretrainPlan:
    spec: PretrainSpec
    seconds: float
    machine: Machine
    warnings: list[str]
    notes: list[str]

    @property
    def epochs(self) -> float:
        """Estimate how many times training goes through the corpus."""
        settings = self.spec.settings
        tokens = sum(file.size for file in self.spec.files) / _BYTES_PER_TOKEN
        return settings.size_setting("steps") * settings.tokens_per_step / tokens


def make_plan(workspace: Workspace, settings: Pretraining, cluster: Cluster = THIS_MACHINE) -> PretrainPlan:
    if settings.split_words and importlib.util.find_spec("spacy") is None:
        raise EvalcoreError(Message("{split_words} needs spaCy. Install it with: pip install spacy"))
    paths = [path for source in settings.corpus for path in corpus_files(workspace, source)]
    checked = [_checked(path) for path in paths if not is_table(path)]
    files = [file for file, _ in checked]
    first_with: dict[str, CorpusFile] = {}
    for file in (file for file in files if file.size):
        if first_with.setdefault(file.digest, file) is not file:
            raise EvalcoreError(
                f"{file.path} has the same text as {first_with[file.digest].path}, so held-out text would be trained "
                "on. Leave one of them out."
            )
    model = settings.start_from or settings.tokenizer
    source = resolve_model(workspace, model) if model else None
    probed = probe(workspace, {source: model} if source and model else {})
    facts = probed.facts[source] if source else None
    _, machine = check_cluster(workspace, cluster, probed.machine)
    is_masked = bool(settings.start_from and facts and not facts.causal)
    if settings.start_from and facts:
        _check_start(settings, facts)

    # An encoder's corpus is always copied, so that a study can check later that it has none of the scored texts.
    notes: list[Note] = []
    if is_masked or settings.leave_out or settings.text_column:
        corpus, notes = own_corpus(workspace, settings, paths)
        files = [_checked(corpus)[0]]
    elif len(files) < len(paths):
        files = [_checked(path)[0] for path in paths]
    size = sum(file.size for file in files)
    if size < _SMALLEST_CORPUS:
        raise EvalcoreError(f"The corpus has only {size:,} bytes, which is too little to train on.")
    settings = _for_adapting(settings, size) if is_masked else settings
    spec = PretrainSpec(settings=settings, files=files, source=source, is_masked=is_masked)
    if size * settings.holdout < _SAFE_BYTES_PER_TOKEN * settings.size_setting("context"):
        in_subprocess(NamedFunction("evalcore.pretraining.training.setup:try_corpus"))(spec)
    warnings = [machine.warning] if machine.warning else []
    guessed = [f"{file.path} as {encoding}" for file, encoding in checked if is_code_page(encoding)]
    if guessed:
        more = [f"and {len(guessed) - 3:,} more files likewise"] if len(guessed) > 3 else []
        warnings.append(Note.of("guessed_encodings", files=[*guessed[:3], *more]).text)
    return PretrainPlan(spec, _seconds(settings, size, facts, machine), machine, warnings, texts_of(notes, "launch"))


def corpus_files(workspace: Workspace, source: str) -> list[Path]:
    if not source.startswith(HUB_CORPUS):
        return text_files(expand_home(source).absolute())
    try:
        return [in_subprocess(download_corpus)(require_hub_name(source.removeprefix(HUB_CORPUS)), workspace.data)]
    except EvalcoreError as error:
        raise EvalcoreError(Message("Cannot use the corpus {}: {}", source, error)) from error


def _checked(path: Path) -> tuple[CorpusFile, str]:
    """Return a file's record and its encoding."""
    try:
        encoding = encoding_of(path)  # Do this first, so that a binary file is refused before it is hashed.
        return CorpusFile(path=str(path), digest=file_digest(path).hex(), size=path.stat().st_size), encoding
    except OSError as error:
        raise EvalcoreError(f"Cannot read {path}: {error.strerror}.") from error


def _for_adapting(settings: Pretraining, size: int) -> Pretraining:
    """A size's learning rate is for new weights, and would wipe out an encoder's. A small corpus needs few steps."""
    steps = math.ceil(_PASSES_TO_ADAPT * size / _BYTES_PER_TOKEN / settings.tokens_per_step)
    usual = {"learning_rate": _RATE_TO_ADAPT, "steps": min(steps, settings.size_setting("steps"))}
    return settings.model_copy(update={name: getattr(settings, name) or value for name, value in usual.items()})


def _check_start(settings: Pretraining, facts: ModelFacts) -> None:
    if facts.is_encoder_decoder:
        raise EvalcoreError(
            Message("{start_from}: a {} model is an encoder and a decoder. Name one alone.", facts.family)
        )
    if settings.size_setting("context") > facts.max_length:
        raise EvalcoreError(
            Message(
                "{context}: {start_from} takes at most {} tokens, not {}.",
                facts.max_length,
                settings.size_setting("context"),
            )
        )


def _seconds(settings: Pretraining, size: int, facts: ModelFacts | None, machine: Machine) -> float:
    width = facts.width if facts and settings.start_from else settings.size_setting("width")
    layers = (
        facts.parameters_per_token if facts and settings.start_from else 12 * settings.size_setting("layers") * width**2
    )
    weights = layers + width * (facts.vocabulary if facts else settings.size_setting("vocabulary"))
    operations = 6 * weights * settings.size_setting("steps") * settings.tokens_per_step
    return 5 + size / 3e5 + arithmetic_seconds(operations, width, settings.precision, machine)


def expecting_pretraining(workspace: Workspace, cluster: Cluster) -> AbstractContextManager[None]:
    """Plan and launch inside this, and the pre-training starts sooner."""
    return nullcontext() if cluster.ray or cluster.slurm else starting_early(workspace, needs_torch=True)


def launch(workspace: Workspace, plan: PretrainPlan) -> str:
    """Queue the pre-training. Return a notice if a stopped one had the same name."""
    job = Job(plan.spec.id, plan.spec, plan.seconds, plan.machine.cluster)
    moved_to = pretrainings.save(workspace, plan.spec.settings, job)
    ensure_scheduler(workspace)
    return f"An unfinished pre-training had this name. It is now '{moved_to}', and can be resumed." if moved_to else ""


def current_state(workspace: Workspace, name: str) -> pretrainings.StoredPretraining:
    ensure_scheduler(workspace, patient=True)
    return pretrainings.find(workspace, name)


def follow(workspace: Workspace, name: str) -> Iterator[pretrainings.StoredPretraining]:
    while (stored := current_state(workspace, name)).active:
        yield stored
        time.sleep(0.2)
    yield stored


def loss_curve(stored: pretrainings.StoredPretraining) -> pd.DataFrame:
    return read_run_table(stored.folder, "curve") if stored.result else pd.DataFrame(stored.curve)


def speed_and_time_left(stored: pretrainings.StoredPretraining) -> tuple[float, float] | None:
    """Return the recent tokens per second, and the seconds left. None before the first step."""
    speeds = [point["tokens_per_second"] for point in stored.curve if "tokens_per_second" in point]
    if not speeds:
        return None
    settings = stored.settings
    speed = statistics.median(speeds[-9:])
    return speed, (1 - stored.fraction) * settings.size_setting("steps") * settings.tokens_per_step / speed
