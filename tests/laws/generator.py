"""One Hypothesis strategy for studies. It draws from every setting, type of recipe and kind of task.

A new feature joins the tables below, and `test_generator.py` fails until it has. The laws then try it together with all
the others. Studies are plain dictionaries, as a study file holds them. A `{name}` in a text is one of `World`'s files.
"""

import copy
import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import torch
import transformers
from hypothesis import strategies as st

from evalcore.training.checks.tiny_model import word_tokenizer
from tests.support import ROOT, questions, tagged_sentences, topic_rows

KINDS = ("classification", "regression", "span", "choice", "multilabel", "tagging")
_WITH_A_LINEAR_MODEL = ("classification", "regression", "multilabel")
TYPES = {
    "fine-tuned": (KINDS, [{"model": "{encoder}"}, {"model": "{decoder}"}]),
    "own head": (("classification",), [{"model": "{classifier}", "epochs": 0}]),
    "geometry": (KINDS, [{"model": "{encoder}", "geometry_only": True}]),
    "probe": (_WITH_A_LINEAR_MODEL, [{"model": "{encoder}", "probe": True}, {"model": "{sentences}", "probe": True}]),
    "prompt": (("classification",), [{"model": "{chat}", "prompt": "{{text}} is"}]),
    "zero-shot": (("classification", "choice"), [{"model": "{decoder}", "zero_shot": True}]),
    "zero-shot geometry": (("classification",), [{"model": "{decoder}", "zero_shot": True, "geometry_only": True}]),
    "linear": (_WITH_A_LINEAR_MODEL, [{"model": "tfidf"}]),
    "imported predictions": (("classification",), [{"predictions": "{root}/predictions-{{seed}}.csv"}]),
    "imported scores": (("classification",), [{"scores": "{root}/scores.csv"}]),
}
"""By tag: the kinds of task that a type of recipe suits, and its recipes."""

SETTINGS = {
    "learning_rate": [3e-3, [1e-3, 1e-2]],
    "batch_size": [4],
    "gradient_accumulation": [2],
    "epochs": [2],
    "max_length": [20],
    "warmup": [0.3],
    "schedule": ["constant"],
    "weight_decay": [0.1],
    "adam_beta1": [0.5],
    "adam_beta2": [0.9],
    "adam_epsilon": [1e-4],
    "dropout": [0.3],
    "label_smoothing": [0.1],
    "class_weights": ["balanced"],
    "clip": [0.1],
    "layer_decay": [0.5],
    "freeze_encoder": [True],
    "pooling": ["mean"],
    "prefix": ["very, very "],
    "max_train_rows": [12],
    "max_eval_rows": [6],
    "shots": [2],
    "holdout": [0.25],
    "pick_epoch": ["best"],
    "pick_threshold": [True],
    "stride": [4],
    "precision": ["bf16"],
    "gradient_checkpointing": [True],
    "quantize": ["4bit"],
    "keep_weights": [True],
    "predict_test": [True],
    "tokenizer": ["{other_tokenizer}"],
    "head_labels": [{"negative": "positive", "positive": "negative"}],
    "geometry_only": [True],
    "probe": [{"layer": 1}],
    "train": ["{cleaned}"],
    "extra_train": ["{leaky}", "{further}"],
    "prompt": ["Is {{text}}", {"template": "{{text}} is", "geometry": True}, {"template": ["{{text}} is", "{{text}}"]}],
    "zero_shot": [True],
    "from_scratch": [True],
    "transfer_layers": [1],
    "lstm": [True],
    "start_from": ["first"],
    "share_start": [True],
    "istar": [{"weight": 1, "reference_points": 50}],
    "cosreg": [{"weight": 1}],
    "aux_lm": [{"weight": 1}],
    "lora": [{"rank": 2}],
    "shifted": [{}],
    "distilled": [{"teacher": "run:first"}],
}
"""For each training setting and method: values other than its default."""
METHODS = {"shifted": "{root}/shifted.py:Shifted", "distilled": f"{ROOT}/examples/distillation.py:Distillation"}

STUDY_FIELDS = {
    "protocol": ["istar"],
    "metrics": [
        {"longest": "{root}/shifted.py:agreement"},
        {"spread": {"function": "{root}/shifted.py:spread", "states": True}},
    ],
    "evaluate_on": [
        {"own": {"more": "{more}"}},
        {"own": {"long": "{long}"}},
        {"own": {"noisy": {"perturb": "typos"}}},
        {"own": {"reversed": {"perturb": "{root}/shifted.py:backwards"}}},
    ],
    "columns": [["ece"], ["isoscore", "pooled_effective_rank@1"], ["cka"]],
    "seeds": [[1, 2, 3]],
    "reduced": [True],
    "split": ["validation", "test"],
    "baseline": ["second"],
    "primary": ["own"],
    "margin": [5],
    "settle": [{"max_seeds": 4}],
    "tune": [{"warmup": [0.1, 0.2]}],
    "tune_budget": [2],
    "score_columns": [{"own": "second_try"}],
    "inputs_from": ["another study"],
}
"""For each further field of a study: values other than its default."""
LAYOUTS = {
    "files": {"train": "{train}", "validation": "{validation}", "test": "{test}"},
    "copies": {"train": "{leaky}", "validation": "{validation}", "test": "{test}", "copies": "leave_out"},
    "split column": {"train": "{whole}", "split_column": "part"},
    "folds": {"train": "{train}", "folds": 2},
    "folds of groups": {"train": "{leaky}", "test": "{test}", "folds": 3, "group": "customer"},
    "test only": {"train": "{leaky}", "test": "{test}"},
    "latest rows": {"train": "{leaky}", "time_column": "day", "time_format": "%d/%m/%Y"},
    "from a day": {"train": "{leaky}", "time_column": "day", "scored_from": "2026-03-25"},
    "cut": {"train": "{leaky}", "validation_share": 0.3, "split_seed": 1, "split_by": "hash", "group": "customer"},
}
"""The ways in which a task's rows are divided. Only the first three have the rows that the imported files predict."""
SAY_WHAT_A_FILE_MEANS = (
    *("kind", "text", "text2", "label", "options", "sentence", "symmetric", "metric", "encoding", "sheet", "header"),
    *("label_names", "skip_labels", "keep_labels", "positive", "separator"),
)
"""The other fields of `data`. They end with the reading, so they cannot meet another feature."""
ALWAYS_DRAWN = ("name", "data", "tasks", "methods", "training", "per_task", "recipes")

_SHIFTED = '''
import evalcore


class Shifted(evalcore.Method):
    """Scores through a hook, which no saved model has."""

    def edit(self, model):
        self.last = [layer for layer in model.modules() if type(layer).__name__ == "Linear"][-1]

    def around_scoring(self):
        handle = self.last.register_forward_hook(lambda module, args, output: output.flip(-1) + 1)
        yield
        handle.remove()


def agreement(predictions, labels):
    return 0.5


def spread(states):
    return states.std()


def backwards(text):
    return text[::-1]
'''
_CHAT = "{% for turn in messages %}note {{ turn.content }} {% endfor %}is "


def _rows(kind, count, start=0):
    texts = [f"note {'good' if index % 3 else 'bad'} day {index} again" for index in range(start, start + count)]
    if kind == "classification":
        return pd.DataFrame({"text": texts, "label": ["positive" if "good" in text else "negative" for text in texts]})
    if kind == "regression":
        return pd.DataFrame({"text": texts, "label": [index % 3 + index / 70 for index in range(count)]})
    if kind == "choice":
        labels = ["A" if "good" in text else "B" for text in texts]
        return pd.DataFrame({"context": texts, "options": [["good", "bad day"]] * count, "label": labels})
    if kind == "multilabel":
        return topic_rows(start + count)[start:]
    if kind == "tagging":
        return pd.DataFrame(tagged_sentences(start + count)[start:], columns=["words", "tags"])
    rows = [(asked, context, answers[0]) for asked, context, answers, _ in questions(start + count, False)]
    return pd.DataFrame(rows[start:], columns=["question", "context", "answer"])


def _respelt(cell):
    return cell.replace("note ", "NOTE  ").replace("Note ", "NOTE  ") if isinstance(cell, str) else cell


@dataclass(frozen=True)
class World:
    """The files that studies name: rows of each kind, tiny random models, predictions and a user's code."""

    root: Path

    @classmethod
    def create(cls, root):
        words = ["negative positive very is"]
        for kind in KINDS:
            parts = {"train": _rows(kind, 24), "validation": _rows(kind, 12, 24), "test": _rows(kind, 9, 36)}
            parts["more"] = _rows(kind, 9, 45)
            parts["long"] = parts["more"].copy()
            if "text" in parts["long"]:
                parts["long"]["text"] = "again " * 140 + parts["long"]["text"]
            words += [rows.to_string() for rows in parts.values()]
            # It has some rows of each scored split, and some of its own twice.
            copied = [parts[name][:3] for name in ("validation", "test", "more", "train")]
            parts["leaky"] = pd.concat([parts["train"], *(rows.map(_respelt) for rows in copied)], ignore_index=True)
            parts["leaky"]["customer"] = [f"c{row % 11}" for row in range(len(parts["leaky"]))]
            parts["leaky"]["day"] = pd.date_range("2026-03-01", periods=len(parts["leaky"])).strftime("%d/%m/%Y")
            parts["cleaned"] = parts["leaky"][2:].map(_respelt)
            parts["further"] = _rows(kind, 9, 54)
            splits = [parts[name].assign(part=name) for name in ("test", "train", "validation")]
            parts["whole"] = pd.concat(splits, ignore_index=True)
            for name, rows in parts.items():
                rows.to_json(root / f"{kind}-{name}.jsonl", orient="records", lines=True)
        for seed in range(1, 5):
            labels = _rows("classification", 12, 24)["label"]
            labels.where(labels.index % 5 != seed, "negative").to_frame("prediction").to_csv(
                root / f"predictions-{seed}.csv", index=False
            )
        pd.DataFrame({"seed": [1, 2], "second_try": [61.0, 64.0], "accuracy": [71.0, 74.0]}).to_csv(
            root / "scores.csv", index=False
        )
        (root / "shifted.py").write_text(_SHIFTED)
        _save_models(root, words)
        return cls(root)

    def copy_to(self, root):
        return World(Path(shutil.copytree(self.root, root)))

    def fields(self, study):
        """Return the study with the paths of this world."""
        kind = study["data"]["own"]["kind"]
        names = {path.name: path for path in self.root.iterdir() if path.is_dir()}
        names |= {path.stem.removeprefix(f"{kind}-"): path for path in self.root.glob(f"{kind}-*.jsonl")}

        def filled(value):
            if isinstance(value, dict):
                return {name: filled(item) for name, item in value.items()}
            if isinstance(value, list):
                return list(map(filled, value))
            return value.format(root=self.root, **names) if isinstance(value, str) else value

        return filled(study)


def _save_models(root, words):
    tokenizer = word_tokenizer(words)
    sizes = {"vocab_size": len(tokenizer), "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"intermediate_size": 64, "pad_token_id": 0, "initializer_range": 0.3, "max_position_embeddings": 512}
    labels = {"id2label": {0: "negative", 1: "positive"}}
    torch.manual_seed(0)
    models = {
        "encoder": transformers.BertModel(transformers.BertConfig(**sizes)),
        "classifier": transformers.BertForSequenceClassification(transformers.BertConfig(**sizes, **labels)),
        "decoder": transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes)),
    }
    for name, model in models.items():
        model.save_pretrained(root / name)
        tokenizer.save_pretrained(root / name)
    word_tokenizer(words[:-3]).save_pretrained(root / "other_tokenizer")
    (shutil.copytree(root / "decoder", root / "chat") / "chat_template.jinja").write_text(_CHAT)

    sentences = shutil.copytree(root / "encoder", root / "sentences")
    modules = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
    (sentences / "modules.json").write_text(json.dumps(modules))
    (sentences / "1_Pooling").mkdir()
    (sentences / "1_Pooling/config.json").write_text(json.dumps({"pooling_mode": "mean"}))


def base_study(kind, recipes, layout="files"):
    data = {"kind": kind} | LAYOUTS[layout]
    named = [{"name": name} | recipe for name, recipe in zip(("first", "second"), recipes, strict=False)]
    return {
        "name": "s",
        "data": {"own": data},
        "tasks": ["own"],
        "seeds": [1, 2],
        "methods": METHODS,
        "training": {"epochs": 1},
        "recipes": named,
    }


def recipes_for(kind):
    suited = [recipe for kinds, recipes in TYPES.values() if kind in kinds for recipe in recipes]
    # A decoder cannot be fine-tuned for spans or tags.
    return [recipe for recipe in suited if recipe.get("model") != "{decoder}" or kind not in ("span", "tagging")]


@dataclass(frozen=True)
class Change:
    """One more setting, for the study, for its task, or for its last recipe."""

    place: str
    name: str
    value: object

    def applied_to(self, study):
        study = copy.deepcopy(study)
        layers = {
            "study": study,
            "training": study["training"],
            "per_task": study.setdefault("per_task", {}).setdefault("own", {}),
            "recipe": study["recipes"][-1],
        }
        layers[self.place][self.name] = self.value
        return study


def _changes(places, table):
    return st.one_of(
        st.builds(Change, st.sampled_from(places), st.just(name), st.sampled_from(values))
        for name, values in table.items()
    )


setting_changes = _changes(["recipe", "recipe", "training", "per_task"], SETTINGS)
study_changes = _changes(["study"], STUDY_FIELDS)


@st.composite
def studies(draw, most_changes=3):
    """Draw a study of two recipes. A launch may refuse it."""
    kind = draw(st.sampled_from(["classification", "classification", *KINDS]))
    recipes = [draw(st.sampled_from(recipes_for(kind))) for _ in range(2)]
    layouts = list(LAYOUTS) if all("model" in recipe for recipe in recipes) else list(LAYOUTS)[:3]
    study = base_study(kind, recipes, draw(st.sampled_from(["files", *layouts])))
    for change in draw(st.lists(setting_changes | study_changes, max_size=most_changes)):
        study = change.applied_to(study)
    return study
