"""What tests share. Nothing here needs Streamlit or `datasets`."""

import contextlib
import socket
import time
from functools import cache
from pathlib import Path

import pandas as pd
import psutil

from evalcore.config.study import Study
from evalcore.config.training import Training
from evalcore.data.catalogue import find_task
from evalcore.data.dataset import Dataset, store_dataset
from evalcore.data.imported.joining import ScoredRows
from evalcore.data.imported.predictions_file import read_predictions
from evalcore.data.sources import SAMPLE, load_and_store_user_data, read_folder
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.origins import other_column_names
from evalcore.kinds.choice.files import choice_frame
from evalcore.kinds.span.files import span_frame
from evalcore.planning.checkpoints import resolve_checkpoint
from evalcore.plugins.code_files import copy_code
from evalcore.plugins.loading import load_user_code
from evalcore.plugins.validation import check_method
from evalcore.pretraining.config import CorpusFile, Pretraining, PretrainSpec
from evalcore.runners.execution import execute_run
from evalcore.runs.checkpoint import Checkpoint, file_digest
from evalcore.runs.code import MethodCode
from evalcore.runs.context import RunContext
from evalcore.runs.result import RunResult
from evalcore.runs.spec import RunSpec
from evalcore.store.job import Job

ROOT = Path(__file__).resolve().parents[1]
DATA = ROOT.parent / "shared" / "data"
TINY = "google/bert_uncased_L-2_H-128_A-2"
FAMILIES = {
    "bert": TINY,
    "distilbert": "distilbert/distilbert-base-uncased",
    "albert": "albert/albert-base-v2",
    "roberta": "distilbert/distilroberta-base",
    "modernbert": "answerdotai/ModernBERT-base",
}
GPT2, DISTILGPT2 = "openai-community/gpt2", "distilbert/distilgpt2"
HOSTILE = r"a_b & 50% \input{x} <script>alert(1)</script> *[x](y)* $1$ |"
TOPICS = ("food", "music", "sport")

checkpoint = cache(resolve_checkpoint)


def questions(count, unanswerable=True):
    names, places = ["Ada", "Bo", "Cy", "Di", "Ed"], ["Paris", "Lima", "Oslo", "Cairo", "Rome", "Quito", "Bern"]
    for index in range(count):
        name, place = names[index % 5], places[index % 7]
        context = f"It rained on day {index}. {name} lives in {place}. " + "Nothing else happened. " * (index % 4)
        if unanswerable and index % 3 == 0:
            yield "Who owns the red bicycle?", context, [], []
        else:
            yield f"Where does {name} live?", context, [place], [context.index(place)]


def tagged_sentences(count):
    """Words and tags."""
    for_people, for_places = ["Ada", "Bo Featherstonhaugh", "Cy"], ["Lima", "New York", "Oslo", "Ouagadougou", "Rome"]
    sentences = []
    for index in range(count):
        person, place, rest = for_people[index % 3].split(), for_places[index % 5].split(), ["again"] * (index % 4)
        tags = ["O", "O", *["B-person", "I-person"][: len(person)], "O", *["B-place", "I-place"][: len(place)]]
        sentences.append((["Day", str(index), *person, "visited", *place, *rest], tags + ["O"] * len(rest)))
    return sentences


def topic_rows(count):
    """Texts that name their own `labels`, which are any of the TOPICS but none."""
    labels = [[topic for bit, topic in enumerate(TOPICS) if index % 7 + 1 >> bit & 1] for index in range(count)]
    texts = [f"Note {index} is all about {' and '.join(row)}." for index, row in enumerate(labels)]
    return pd.DataFrame({"text": texts, "labels": labels})


def choice_questions(count, task):
    """The right option is the only friendly one."""
    for index, (question, context, *_) in enumerate(questions(count, unanswerable=False)):
        right = index * 7 // 3 % len(task.labels)
        options = [
            "In a lovely town." if own == right else "Nowhere" + " at all" * own for own in range(len(task.labels))
        ]
        name = ("middle1.txt", "high1.txt", "high2.txt")[index % 3]
        yield {
            "article": context,
            "question": question,
            "options": options,
            "answer": task.labels[right],
            "example_id": name,
        }


def small_dataset(root, name="sample_reviews", train=32, validation=16):
    """The first rows of a sample task, or made-up ones for a span or choice task, `tagging` or `multilabel`."""
    if name in ("tagging", "multilabel"):
        count, path = train + validation, root / f"{name}.json"
        rows = (
            topic_rows(count)
            if name == "multilabel"
            else pd.DataFrame(tagged_sentences(count), columns=["words", "tags"])
        )
        rows.to_json(path)
        return load_and_store_user_data(
            name, DatasetConfig(train=str(path), validation_share=validation / count), root / "data"
        )
    entry = find_task(name)
    if entry.task.kind == "span":
        rows = span_frame(questions(train + validation, entry.task.unanswerable), entry.task, "test")
        splits = {"train": rows[:train], "validation": rows[train:].reset_index(drop=True)}
    elif entry.task.kind == "choice":
        rows = choice_frame((("", own) for own in choice_questions(train + validation, entry.task)), entry.task, "test")
        splits = {
            split: rows[:train] if split == "train" else rows[train:].reset_index(drop=True)
            for split in entry.task.rows
        }
    else:
        whole = read_folder(entry, SAMPLE)
        splits = {"train": whole["train"][:train], "validation": whole["validation"][:validation]}
    return store_dataset(entry.task, splits, "test", root / "data")


def make_spec(data, model=TINY, seed=1, methods=None, **settings):
    """`methods` are classes or references, by name. Each is used, with its defaults unless `settings` has it."""
    codes = {name: method_code(reference, data.root) for name, reference in (methods or {}).items()}
    own = {name: code.info.checked(name, settings.get(name, {})) for name, code in codes.items()}
    training = Training(**{"epochs": 1, "batch_size": 8, "learning_rate": 3e-4} | settings | own)
    return RunSpec(
        model=checkpoint(str(model)), data=data, training=training.for_task(data.task), seed=seed, methods=codes
    )


def method_code(reference, root):
    """As a launch pins it, but in this process."""
    code = copy_code(Study(name="s", methods={"it": reference}, recipes=["m"]).methods["it"], root)
    return MethodCode(**code.model_dump(), info=check_method(load_user_code(code, root), code, root))


def quick_network(spec, device="cpu"):
    """In the layout that a run would take."""
    from evalcore.models.build import build_network
    from evalcore.training.acceleration.paths import choose_path
    from evalcore.training.devices import prepare_device
    from evalcore.training.step import Workload

    compute = prepare_device(device)
    network = build_network(spec, compute.device)
    network.layout = choose_path(Workload(spec.model.revision, network, None, spec.training, compute)).path.layout
    return network


def forward(network, sequences, **options):
    return network(network.batch(sequences), **options)


def workload(spec, network=None, compute=None):
    from evalcore.models.build import build_network
    from evalcore.training.devices import prepare_device
    from evalcore.training.methods import prepare_work

    compute = compute or prepare_device("cpu")
    network = network or build_network(spec, compute.device)
    inputs = network.encode(spec.data.read("train"), spec.training)
    return prepare_work(spec, network, inputs, compute)


def steps_of(work, layout="trimmed", seed=1):
    from evalcore.training.batches import EpochSampler
    from evalcore.training.loop import train
    from evalcore.training.step import ExecutionPath

    return train(work, ExecutionPath(layout), EpochSampler(len(work.inputs), work.settings, seed))


def term(method, network, sequences, shape=None):
    """Before its weight."""
    from evalcore.models.batch import to_device
    from evalcore.training.hooks import Position, Step

    batch = network.collate(sequences, shape)
    if method.needs_language_model:
        batch.arrays.update(network.vocabulary.next_tokens(sequences, batch))
    (batch,) = to_device([batch], network.device)
    return method.term(Step(network, batch, Position(), with_states=True)) / method.weight


def sample_corpus(folder):
    """The sample's sentences as a text file, four to a paragraph."""
    texts = read_folder(find_task("sample_reviews"), SAMPLE)["train"]["text"].tolist()
    path = folder / "corpus.txt"
    path.write_text("\n\n".join(" ".join(texts[start : start + 4]) for start in range(0, len(texts), 4)))
    return path


SMALL = {
    "name": "small",
    "width": 32,
    "context": 32,
    "batch_size": 8,
    "steps": 20,
    "learning_rate": 0.01,
    "checkpoints": 2,
}


def small_pretraining(folder, corpus=None, source=None, **settings):
    path = corpus or sample_corpus(folder)
    own = {} if source else {"vocabulary": 500}
    fields = {name: value for name, value in (SMALL | own | settings).items() if value is not None}
    file = CorpusFile(path=str(path), digest=file_digest(path).hex(), size=path.stat().st_size)
    return PretrainSpec(
        settings=Pretraining(corpus=path, **fields), files=[file], source=source and checkpoint(str(source))
    )


def read(folder, name="predictions"):
    return pd.read_parquet(folder / f"{name}.parquet")


def until(condition, seconds=240):
    """Waits for a condition and returns its value. The limit only ends a test that hangs."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.2)
    return value


def fails_late(folder):
    """A method that passes a launch's two trial steps, and fails a run on its third."""
    (folder / "late.py").write_text(
        "import evalcore\n\n"
        "class Late(evalcore.Method):\n"
        "    def after_step(self, step):\n"
        "        assert step.number < 3, 'Too late.\\nFar too late.'\n"
    )
    return f"{folder / 'late.py'}:Late"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def processes(workspace, role=""):
    """The processes that serve this workspace: all, or its `scheduler`, `worker` or `bridge`."""
    found = []
    for process in psutil.process_iter(["cmdline", "status"]):
        words = process.info["cmdline"] or []
        names = [word for word in words if word.startswith(("evalcore.scheduler.", "evalcore.executors."))]
        if str(workspace.root) in words and any(role in name for name in names):
            found += [process] if process.info["status"] != psutil.STATUS_ZOMBIE else []
    return found


def stop_processes(workspace):
    for process in processes(workspace):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()


def run(spec, folder, *context, **named):
    """The further arguments are those of `RunContext`."""
    return execute_run(spec, folder, RunContext(*context, **named))


def made_up_job(run_id, estimate=0, training=None, **fields):
    """For tests of the queue and the executors, in which nothing trains."""
    data = Dataset(task=find_task("rte").task, fingerprint="0", source="", rows={}, mean_characters=1, root=Path())
    model = Checkpoint(source="m", revision="0", local=False)
    return Job(run_id, RunSpec(model=model, data=data, training=training or {}, **{"seed": 1} | fields), estimate)


def made_up_pretraining(run_id, name="p"):
    return Job(run_id, PretrainSpec(settings=Pretraining(name=name, corpus="text"), files=[]))


def empty_result(**fields):
    return RunResult(type="fine-tuned", splits={}, details={}, provenance={}, **fields)


def caveat(task):
    """What a table says of a task's data."""
    return " ".join(note.text for note in task.notes)


def predictions_in(path, task, rows, others=None, columns=None):
    split = ScoredRows(rows, pd.DataFrame() if others is None else others[other_column_names(others)], columns or {})
    return read_predictions(path, task, split).frame
