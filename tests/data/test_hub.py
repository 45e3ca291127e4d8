"""The hub path, through the real `datasets` library, against a stand-in for the hub on loopback."""

import hashlib
import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import datasets
import pandas as pd
import pytest
import yaml

from evalcore import Study, launch
from evalcore.data.catalogue import find_task
from evalcore.data.readers.frames import as_parquet
from evalcore.data.readers.hub import choose_splits
from evalcore.data.sources import load_built_in_task
from evalcore.data.submission import load_test_sets
from evalcore.data.user.config import DatasetConfig
from evalcore.data.user.load import load_user_data
from evalcore.errors import EvalcoreError
from evalcore.planning.fetching import still_to_download
from evalcore.pretraining.launching import corpus_files
from evalcore.store import queue, studies
from tests.support import TINY, choice_questions, questions

COMMIT = "c" * 40
PARQUET_COMMIT = "d" * 40


def parquet(**columns):
    content = io.BytesIO()
    pd.DataFrame(columns).to_parquet(content)
    return content.getvalue()


def repository(configs):
    """The files of a data set as the hub keeps it: Parquet, and a card that maps splits to it."""
    files, card = {}, []
    for name, splits in configs.items():
        card.append({"config_name": name, "data_files": [{"split": s, "path": f"{name}/{s}-*"} for s in splits]})
        files |= {f"{name}/{split}-00000-of-00001.parquet": content for split, content in splits.items()}
    return files | {"README.md": f"---\n{yaml.safe_dump({'configs': card})}---\n".encode()}


def pairs(labels, names=("sentence1", "sentence2"), first=0):
    texts = {name: [f"{name} {first + index}" for index in range(len(labels))] for name in names}
    return parquet(**texts, label=labels, idx=range(len(labels)))


def scores(*values, first=0):
    return pairs(pd.Series(values, dtype="float32"), first=first)


def nli(*labels):
    return pairs(labels, ("premise", "hypothesis"))


def squad(count):
    asked, contexts, answers, starts = zip(*questions(count), strict=True)
    gold = [{"text": own, "answer_start": at} for own, at in zip(answers, starts, strict=True)]
    return parquet(question=asked, context=contexts, answers=gold)


def race(count):
    return parquet(**pd.DataFrame(choice_questions(count, find_task("race").task)))


def sst5(*labels):
    return "".join(json.dumps({"text": "so", "label": label, "label_text": "x"}) + "\n" for label in labels).encode()


REPOSITORIES = {
    "nyu-mll/glue": repository(
        {
            "stsb": {"train": scores(3.8, 0.2, first=2), "validation": scores(4.75, 1.333), "test": scores(-1, -1)},
            "mnli": {
                "train": nli(0, 1, 2),
                "validation_matched": nli(2, 2),
                "validation_mismatched": nli(1),
                "test_matched": nli(-1),
            },
        }
    ),
    "rajpurkar/squad_v2": repository({"squad_v2": {"train": squad(6), "validation": squad(3)}}),
    "ehovy/race": repository({"all": dict.fromkeys(("train", "validation", "test"), race(3))}),
    "some/books": repository({"raw": {"train": parquet(body=["One.", "", "Two."], year=[1, 2, 3])}}),
    "SetFit/sst5": {"README.md": b"SST-5", "train.jsonl": sst5(0, 4), "dev.jsonl": sst5(2), "test.jsonl": sst5(3, 1)},
}


class Hub(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, content, status=200, **headers):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), "X_Repo_Commit": COMMIT, **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def answer(self):
        url = urlsplit(self.path)
        parts = [unquote(part) for part in url.path.strip("/").removeprefix("api/").split("/")]
        name, action, path = "/".join(parts[1:3]), "".join(parts[3:4]), "/".join(parts[5:])
        if parts[0] != "datasets" or (files := self.server.repositories.get(name)) is None:
            return self.reply({"error": "no repository"}, 404, X_Error_Code="RepoNotFound")
        commit = COMMIT
        if "".join(parts[4:5]) in ("refs/convert/parquet", PARQUET_COMMIT):
            commit = PARQUET_COMMIT
            if (files := self.server.parquet_copies.get(name)) is None:
                return self.reply({"error": "no revision"}, 404, X_Error_Code="RevisionNotFound")
        entries = [{"type": "file", "path": file, "size": len(own), "oid": "0"} for file, own in files.items()]
        entries += [{"type": "directory", "path": d, "oid": "0"} for d in {f.rpartition("/")[0] for f in files} if d]
        if action in ("", "revision"):
            return self.reply({"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]})
        if action == "resolve" and path in files:
            self.server.sent.add(path)
            return self.reply(files[path], ETag=f'"{hashlib.sha1(files[path]).hexdigest()}"', X_Repo_Commit=commit)
        if action == "paths-info":
            asked = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())["paths"]
            return self.reply([entry for entry in entries if entry["path"] in asked])
        if action == "tree":
            inside = [entry for entry in entries if not path or entry["path"].startswith(f"{path}/")]
            recursive = "recursive=true" in url.query.lower()
            if inside:
                return self.reply([e for e in inside if recursive or e["path"].rpartition("/")[0] == path])
        return self.reply({"error": "no entry"}, 404, X_Error_Code="EntryNotFound")

    do_GET = do_HEAD = do_POST = answer


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.repositories = REPOSITORIES
    server.parquet_copies = {}
    server.sent = set()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("HF_ENDPOINT", address)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_UPDATE_DOWNLOAD_COUNTS", "0")
    # The library's few other addresses, such as the data set viewer's, end at the stand-in too.
    for scheme in ("https_proxy", "HTTPS_PROXY"):
        monkeypatch.setenv(scheme, address)
    yield server
    server.shutdown()


def test_scores_come_back_as_published_and_unlabelled_test_rows_stay_out(hub, tmp_path):
    data = load_built_in_task("stsb", None, tmp_path)
    assert (data.source, data.rows) == ("hub: nyu-mll/glue", {"train": 2, "validation": 2})
    assert data.read("validation")["label"].tolist() == [4.75, 1.333]


def test_mnli_has_both_validation_splits_and_the_identity_that_a_folder_gives(hub, tmp_path):
    entry = find_task("mnli")
    (tmp_path / "MNLI").mkdir()
    for file, labels in zip(entry.folder.files.values(), ([0, 1, 2], [2, 2], [1]), strict=True):
        lines = [f"premise {i}\thypothesis {i}\t{entry.task.labels[label]}\n" for i, label in enumerate(labels)]
        (tmp_path / "MNLI" / file).write_text("".join(["sentence1\tsentence2\tgold_label\n", *lines]))
    data = load_built_in_task("mnli", None, tmp_path)
    assert data.rows == {"train": 3, "validation": 2, "mismatched": 1}
    assert data.fingerprint == load_built_in_task("mnli", tmp_path, tmp_path).fingerprint


def test_squad_keeps_its_unanswerable_questions(hub, tmp_path):
    rows = load_built_in_task("squad_v2", None, tmp_path).read("validation")
    assert [list(answers) for answers in rows["answers"]] == [[], ["Lima"], ["Oslo"]]


def test_sst5_comes_from_json_lines(hub, tmp_path):
    assert load_built_in_task("sst5", None, tmp_path).read("test")["label"].tolist() == [3, 1]


def test_race_knows_each_questions_part(hub, tmp_path):
    rows = load_built_in_task("race", None, tmp_path).read("test")
    assert (rows["part"].tolist(), rows["label"].tolist()) == (["middle", "high", "high"], [0, 2, 0])


def test_a_hub_corpus_is_one_column_of_the_training_split(hub, workspace):
    (path,) = corpus_files(workspace, "hub:some/books:raw:body")
    assert path.read_text() == "One.\n\nTwo.\n\n"
    with pytest.raises(EvalcoreError, match=r"no column 'text'\. Choose from: body, year"):
        corpus_files(workspace, "hub:some/books:raw")


def test_any_hub_data_set_is_a_task_without_its_unlabelled_split(hub):
    loaded = load_user_data("mine", DatasetConfig(train="hub:nyu-mll/glue:stsb"))
    assert (loaded.task.kind, loaded.task.rows, loaded.columns.text2) == (
        "regression",
        {"train": 2, "validation": 2},
        "sentence2",
    )


def test_a_hub_set_keeps_its_class_order_and_both_of_its_validation_splits(hub):
    def split(*labels):
        names = datasets.ClassLabel(names=["non_irony", "irony"])
        rows = datasets.Dataset.from_dict({"text": [f"{labels} {n}" for n in range(len(labels))], "label": labels})
        return as_parquet(rows.cast_column("label", names))

    splits = {"train": split(0, 1, -1, 1), "validation_matched": split(1, 0, -1), "validation_mismatched": split(1, 1)}
    hub.repositories = {"some/irony": repository({"all": splits | {"test": split(-1, -1)}})}
    loaded = load_user_data("mine", DatasetConfig(train="hub:some/irony:all", metric="f1"))
    assert (loaded.task.labels, loaded.task.positive) == (("non_irony", "irony"), 1)
    assert loaded.task.rows == {"train": 3, "validation": 2, "mismatched": 2}


def test_splits_that_could_each_be_scored_are_asked_about():
    names = ["train", "dev_a", "dev_b", "test"]
    with pytest.raises(EvalcoreError, match="Say which of dev_a, dev_b, test to score, with `validation`"):
        choose_splits(names, None, None)
    assert choose_splits(names, "dev_b", None) == {"train": "train", "validation": "dev_b", "test": "test"}
    assert choose_splits(names, "test", None) == {"train": "train", "validation": "test"}
    assert choose_splits(["train", "test", "unsupervised"], None, None) == {"train": "train", "test": "test"}


def test_glue_test_sets_come_from_the_hub(hub, tmp_path):
    assert load_test_sets("stsb", None, tmp_path).read("STS-B")["text2"].tolist() == ["sentence2 0", "sentence2 1"]


def test_without_a_data_folder_or_the_hub_nothing_is_queued(hub, workspace):
    hub.repositories = {}
    with pytest.raises(EvalcoreError, match=r"No data for RTE: no data folder is set.*RTE/train\.tsv.*--data-dir"):
        launch(Study(name="s", tasks=["rte"], recipes=[TINY]))
    assert (studies.names(workspace), queue.backlog(workspace)) == ([], [])


def with_a_script(hub, copy):
    hub.repositories = {"some/old": {"README.md": b"Old.", "old.py": b"raise SystemExit"}}
    hub.parquet_copies = {} if copy is None else {"some/old": copy | {".gitattributes": b""}}


def test_a_set_with_a_loading_script_comes_from_the_hubs_parquet_copy_also_offline(hub, monkeypatch):
    copy = {"a/train/0000.parquet": nli(0, 1), "a/train/0001.parquet": nli(1), "a/validation/0000.parquet": nli(0, 1)}
    with_a_script(hub, copy | {"b/train/0000.parquet": nli(1, 1, 0)})
    assert load_user_data("mine", DatasetConfig(train="hub:some/old:a")).task.rows == {"train": 3, "validation": 2}
    assert "b/train/0000.parquet" not in hub.sent
    with pytest.raises(EvalcoreError, match=r"several configs\. Name one after a colon: a, b"):
        load_user_data("mine", DatasetConfig(train="hub:some/old"))

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert load_user_data("mine", DatasetConfig(train="hub:some/old:a")).task.rows == {"train": 3, "validation": 2}
    study = Study(name="s", data={"a": "hub:some/old:a", "b": "hub:some/old:b"}, recipes=["tfidf"])
    assert still_to_download(study, None) == ["the data set some/old:b"]


@pytest.mark.parametrize(
    ("copy", "cause"),
    [(None, "the hub has no Parquet copy"), ({"a/partial-train/0000.parquet": nli(0, 1)}, "only some of its rows")],
    ids=["none", "partial"],
)
def test_a_set_with_a_loading_script_and_no_whole_copy_is_refused(hub, copy, cause):
    with_a_script(hub, copy)
    with pytest.raises(EvalcoreError, match=cause):
        load_user_data("mine", DatasetConfig(train="hub:some/old"))


def test_xnli_downloads_only_the_test_split_and_then_loads_offline(hub, tmp_path, monkeypatch):
    splits = {"train": nli(0, 1, 2), "validation": nli(1), "test": nli(2, 0)}
    hub.repositories = {"facebook/xnli": repository({"de": splits, "fr": splits})}
    assert load_built_in_task("xnli_de", None, tmp_path).read("test")["label"].tolist() == [2, 0]
    assert hub.sent == {"de/test-00000-of-00001.parquet"}
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert load_built_in_task("xnli_de", None, tmp_path).rows == {"test": 2}
