import shutil

import numpy as np
import pytest
import torch
import transformers
from torch.utils._python_dispatch import TorchDispatchMode

from evalcore.data.dataset import store_dataset
from evalcore.data.sources import load_built_in_task
from evalcore.models import vocabulary
from evalcore.models.cleaning import Cleaning
from evalcore.models.zero_shot import has_uneven_labels
from evalcore.pretraining.training.tokens import learn_tokenizer
from tests.support import DISTILGPT2, GPT2, TINY, make_spec, read, run, small_dataset, steps_of, workload


@pytest.mark.parametrize("model", [GPT2, DISTILGPT2, "llama", "openai-gpt"])
def test_a_decoder_with_no_pad_token_trains_and_stock_transformers_loads_it(shrunken, tmp_path, model):
    data = small_dataset(tmp_path, train=8, validation=4)
    source = model if "/" in model else shrunken(model)
    run(make_spec(data, source, aux_lm={}, learning_rate=1e-5, max_length=32, keep_weights=True), tmp_path / "run")
    folder, logits = tmp_path / "run" / "weights", np.stack(read(tmp_path / "run")["logits"])
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    for text, ours in zip(data.read("validation")["text"], logits, strict=True):
        ids = tokenizer(text, return_tensors="pt")["input_ids"]
        np.testing.assert_allclose(stock(ids).logits[0].detach(), ours, atol=1e-3)
    if "/" not in model:
        run(make_spec(data, folder, epochs=0, max_length=32), tmp_path / "again")
        np.testing.assert_allclose(np.stack(read(tmp_path / "again")["logits"]), logits, atol=1e-5)


class VocabularyRows(TorchDispatchMode):
    """The most rows that any tensor as wide as the vocabulary has had, in the forward or the backward pass."""

    most = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        output = function(*args, **kwargs or {})
        if isinstance(output, torch.Tensor) and output.ndim > 1 and output.shape[-1] >= 50257:
            self.most = max(self.most, output.numel() // output.shape[-1])
        return output


@pytest.mark.parametrize(("weight", "rows"), [(0, 0), (0.5, 40)])
def test_the_vocabulary_projection_is_chunked_or_never_computed(shrunken, tmp_path, monkeypatch, weight, rows):
    monkeypatch.setattr(vocabulary, "CHUNK_LOGITS", 50257 * 40)
    spec = make_spec(small_dataset(tmp_path), shrunken("gpt2"), aux_lm={"weight": weight}, batch_size=32)
    work = workload(spec)
    with VocabularyRows() as seen:
        next(steps_of(work))
    assert work.inputs.lengths.sum() > 300
    assert seen.most == rows


@pytest.mark.parametrize(
    "recipe", [{"model": TINY}, {"model": "gpt2"}, {"model": "gpt2", "lstm": True}], ids=["encoder", "decoder", "lstm"]
)
def test_choice_is_learnt_and_race_is_scored_by_part(shrunken, tmp_path, recipe):
    recipe = recipe | {"model": TINY if recipe["model"] == TINY else shrunken("gpt2")}
    spec = make_spec(
        small_dataset(tmp_path, "race", validation=12), epochs=6, learning_rate=2e-3, max_length=48, **recipe
    )
    splits = run(spec, tmp_path / "run").splits
    found = {name: (own.rows, own.metrics) for name, own in splits.items() if name.startswith("test")}
    assert found == {
        name: (rows, {"accuracy": 100}) for name, rows in {"test": 12, "test:high": 8, "test:middle": 4}.items()
    }


def test_story_cloze_needs_no_validation_split(shrunken, tmp_path):
    spec = make_spec(
        small_dataset(tmp_path, "story_cloze"), shrunken("gpt2"), epochs=2, pick_epoch="best", max_length=48
    )
    result = run(spec, tmp_path / "run")
    assert (list(result.splits), result.epoch_picked_on) == (["test"], "test")


def test_colas_threshold_is_fitted_on_training_rows_alone(shrunken, data_dir, tmp_path):
    whole, thresholds = load_built_in_task("cola", data_dir, tmp_path), []
    for flip in (0, 1):
        scored = whole.read("validation")[:20].assign(label=lambda rows, flip=flip: rows["label"] ^ flip)
        data = store_dataset(whole.task, {"train": whole.read("train"), "validation": scored}, "test", tmp_path)
        result = run(make_spec(data, shrunken("llama"), zero_shot=True, max_train_rows=50), tmp_path / "run")
        thresholds.append(read(tmp_path / "run")["logits"][0][0])
    assert thresholds[0] == thresholds[1] < -5
    assert (result.type, result.train_subset) == ("zero-shot", "50 of 8,551 rows")


def test_zero_shot_labels_of_unequal_length_are_compared_by_what_the_text_adds(shrunken, tmp_path):
    data = small_dataset(tmp_path, validation=4)
    even = run(make_spec(data, shrunken("llama"), zero_shot=True), tmp_path / "even")
    assert even.details.label_tokens == {"negative": 1, "positive": 1}

    folder = shutil.copytree(shrunken("llama"), tmp_path / "model")
    (tmp_path / "text.txt").write_text("very positive\n\n" * 300)
    tokenizer = learn_tokenizer([tmp_path / "text.txt"], 0.05, Cleaning(False, False), 300)
    tokenizer.save_pretrained(folder)
    spec = make_spec(data, folder, zero_shot=True)
    assert (has_uneven_labels(spec), has_uneven_labels(make_spec(data, shrunken("llama"), zero_shot=True))) == (
        True,
        False,
    )
    run(spec.model_copy(update={"calibrates_labels": True}), tmp_path / "uneven")
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    def log_probability(text, label):
        opening = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        first, very, word = tokenizer([text, " very", f" {label}"], add_special_tokens=False)["input_ids"]
        before = first + very
        logits = model(torch.tensor([[opening, *before, *word]])).logits[0, len(before) : -1, : len(tokenizer)]
        return logits.log_softmax(dim=1)[range(len(word)), word].sum().item()

    text = data.read("validation")["text"][0]
    expected = [log_probability(text, label) - log_probability("", label) for label in data.task.labels]
    assert read(tmp_path / "uneven")["logits"][0].tolist() == pytest.approx(expected, abs=1e-3)
