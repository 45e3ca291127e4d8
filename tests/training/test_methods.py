"""Users' methods, LoRA and the settings of the loss and the optimizer, against plain loops over stock models."""

import collections
import copy
import random

import numpy as np
import peft
import pytest
import torch
import transformers
from sklearn.utils.class_weight import compute_class_weight
from torch import nn
from torch.nn import functional
from torch.optim.optimizer import register_optimizer_step_pre_hook

import evalcore
from evalcore.errors import EvalcoreError
from evalcore.methods.lora import LoRA
from evalcore.models.build import build_network
from evalcore.models.merging import write_merged
from evalcore.runs.checkpoint import trained_checkpoint
from evalcore.training import saving
from evalcore.training.batches import epoch_steps
from evalcore.training.checks.user_code import try_run
from evalcore.training.rng import isolated_rng
from tests.support import ROOT, make_spec, quick_network, read, run, small_dataset, steps_of, workload
from tests.training.test_run import stock_logits

EXAMPLES = {name.lower(): f"{ROOT}/examples/{name.lower()}.py:{name}" for name in ("RDrop", "Redraw", "SGD")}


def logits(spec, folder):
    run(spec, folder)
    return np.stack(read(folder)["logits"])


def first_gradients(work, layout="stock"):
    """By name, as the first update gets them."""
    found, named = {}, dict(work.network.model.named_parameters())

    def keep(*_):
        found.update({name: weights.grad.clone() for name, weights in named.items() if weights.grad is not None})

    with register_optimizer_step_pre_hook(keep):
        next(steps_of(work, layout))
    return found


def gradients_of(model, loss):
    loss.backward()
    return {name: weights.grad for name, weights in model.named_parameters() if weights.grad is not None}


def stock_batches(work, rows, epochs=1):
    for epoch in range(epochs):
        for items in epoch_steps(len(rows), work.settings.batch_size * work.settings.gradient_accumulation, 1, epoch):
            batch = work.network.tokenizer(list(rows["text"][items]), padding=True, return_tensors="pt")
            yield batch, torch.tensor(rows["label"][items].tolist())


def test_rdrops_gradient_is_that_of_a_plain_loop_with_dropout(tmp_path):
    spec = make_spec(small_dataset(tmp_path), methods={"rdrop": EXAMPLES["rdrop"]}, rdrop={"weight": 50}, clip=0)
    work = workload(spec)
    model = copy.deepcopy(work.network.model).train()
    batch, labels = next(stock_batches(work, spec.data.read("train")))
    torch.manual_seed(1)
    one = model(**batch, labels=labels)
    with isolated_rng(torch.device("cpu"), 1, "RDrop", "loss", 1, 0):
        two = model(**batch, labels=labels)
    p, q = (torch.distributions.Categorical(logits=output.logits) for output in (one, two))
    divergence = (torch.distributions.kl_divergence(p, q) + torch.distributions.kl_divergence(q, p)).mean() / 2
    assert divergence > 1e-4
    expected = gradients_of(model, (one.loss + two.loss) / 2 + 50 * divergence)
    torch.testing.assert_close(first_gradients(work), expected, atol=1e-5, rtol=1e-3)


def test_the_top_layer_is_reinitialised_from_the_seed_and_the_rest_stays(tmp_path):
    data = small_dataset(tmp_path)
    plain = build_network(make_spec(data)).model.state_dict()
    one, again, other = (
        workload(make_spec(data, seed=seed, methods={"redraw": EXAMPLES["redraw"]})).network.model.state_dict()
        for seed in (1, 1, 2)
    )
    assert {name for name in plain if not torch.equal(plain[name], one[name])} == {n for n in plain if ".layer.1." in n}
    name = "bert.encoder.layer.1.output.dense.weight"
    assert (torch.equal(one[name], again[name]), torch.equal(one[name], other[name])) == (True, False)


@pytest.mark.parametrize(
    ("settings", "optimizer", "weighted"),
    [
        ({"methods": {"sgd": EXAMPLES["sgd"]}}, lambda weights: torch.optim.SGD(weights, 0.01, momentum=0.9), None),
        (
            {"adam_beta1": 0.5, "adam_beta2": 0.7, "adam_epsilon": 0.01, "label_smoothing": 0.2},
            lambda weights: torch.optim.AdamW(weights, 0.01, (0.5, 0.7), 0.01, weight_decay=0),
            "balanced",
        ),
        ({"batch_size": 4, "gradient_accumulation": 2}, lambda w: torch.optim.AdamW(w, 0.01, weight_decay=0), {1: 5}),
    ],
    ids=["sgd", "adam and smoothing", "weights over accumulated batches"],
)
def test_the_losses_are_those_of_a_plain_loop(shrunken, tmp_path, settings, optimizer, weighted):
    data = small_dataset(tmp_path, train=30)
    given, rows = {"Positive": 5} if isinstance(weighted, dict) else weighted, data.read("train")
    same = {"learning_rate": 0.01, "schedule": "constant", "clip": 0, "epochs": 2, "dropout": 0}
    work = workload(make_spec(data, shrunken("bert"), class_weights=given, **same, **settings))
    weights = torch.tensor(compute_class_weight(weighted, classes=np.arange(2), y=rows["label"])).float()
    model, expected = copy.deepcopy(work.network.model).train(), []
    stock = optimizer(model.parameters())
    for batch, labels in stock_batches(work, rows, epochs=2):
        smoothing = settings.get("label_smoothing", 0.0)
        (loss := functional.cross_entropy(model(**batch).logits, labels, weights, label_smoothing=smoothing)).backward()
        stock.step()
        stock.zero_grad()
        expected.append(loss.item())
    assert [float(step.losses[0]) for step in steps_of(work)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("family", ["bert", "distilbert", "gpt2"])
def test_dropout_sets_every_rate(shrunken, tmp_path, family):
    network = build_network(make_spec(small_dataset(tmp_path), shrunken(family), dropout=0.35))
    assert {module.p for module in network.modules() if isinstance(module, nn.Dropout)} == {0.35}


@pytest.mark.parametrize("layout", ["stock", "trimmed"])
@pytest.mark.parametrize(("family", "targets"), [("bert", None), ("roberta", None), ("distilbert", ["q_lin", "lin1"])])
def test_lora_has_pefts_own_logits_and_gradients(shrunken, tmp_path, family, targets, layout):
    lora = {"rank": 4, "alpha": 12, "targets": targets}
    spec = make_spec(small_dataset(tmp_path), shrunken(family), lora=lora, dropout=0, clip=0)
    work, config = workload(spec), peft.LoraConfig(task_type="SEQ_CLS", r=4, lora_alpha=12, target_modules=targets)
    theirs, ours = peft.get_peft_model(build_network(spec).model, config), dict(work.network.model.named_parameters())

    def our_name(name):
        return name.removeprefix("base_model.model.").replace(".modules_to_save.default", "")

    with torch.no_grad():
        for name, weights in theirs.named_parameters():
            if "lora_" in name:
                weights.copy_(ours[our_name(name)].normal_(std=0.3))
    batch, labels = next(stock_batches(work, spec.data.read("train")))
    output, work.network.layout = theirs(**batch, labels=labels), layout
    found = work.network(work.network.batch(work.inputs.sequences(epoch_steps(32, 8, 1, 0)[0]))).logits
    torch.testing.assert_close(found, output.logits)
    expected = {our_name(name): gradient for name, gradient in gradients_of(theirs, output.loss).items()}
    torch.testing.assert_close(first_gradients(work, layout), expected)


@pytest.mark.parametrize("family", ["bert", "modernbert", "llama"])
def test_lora_counts_its_weights_and_keeps_an_adapter_that_merges_into_stock(shrunken, tmp_path, family):
    data = small_dataset(tmp_path)
    spec = make_spec(data, shrunken(family), lora={"rank": 2}, learning_rate=0.02, keep_weights=True)
    result = run(spec, tmp_path / "run")
    if family != "modernbert":  # two layers, two targets in each, and the head
        assert result.details.trained_parameters == {"bert": 4 * 2 * 64 + 66, "llama": 2 * 2 * (64 + 48) + 64}[family]
    assert result.provenance.path in ("trimmed", "packed")
    write_merged(trained_checkpoint(tmp_path / "run" / "weights", spec.model), tmp_path / "merged")
    expected = logits(make_spec(data, tmp_path / "run" / "weights", epochs=0), tmp_path / "kept")
    np.testing.assert_allclose(np.stack(read(tmp_path / "run")["logits"]), expected, atol=1e-4)
    if family == "bert":
        np.testing.assert_allclose(expected, stock_logits(tmp_path / "merged", data.read("validation")), atol=1e-4)
        whole = transformers.AutoModelForSequenceClassification.from_pretrained(shrunken(family)).num_parameters()
        assert run(make_spec(data, shrunken(family)), tmp_path / "plain").details.trained_parameters == whole


@pytest.mark.parametrize("path", ["stock", "packed"])
def test_a_term_that_is_zero_gives_the_plain_run_whatever_it_draws(shrunken, tmp_path, monkeypatch, path):
    class Nothing(evalcore.Method):
        def term(self, step):
            return 0 * (step.forward().logits + torch.rand(())).sum()

    class NothingOfStates(evalcore.Method):
        def term(self, step):
            return 0 * step.states[1].sum()

    monkeypatch.setenv("EVALCORE_PATH", path)
    data, model = small_dataset(tmp_path), shrunken("bert")
    plain, *others = (
        logits(make_spec(data, model, methods=methods, learning_rate=3e-3), tmp_path / "run")
        for methods in ({}, {"zero": Nothing}, {"zero": NothingOfStates})
    )
    assert np.array_equal(plain, others[0])
    np.testing.assert_allclose(plain, others[1], atol=1e-6)


def test_a_users_copy_of_a_built_in_method_gives_the_same_run(shrunken, tmp_path):
    data, found = small_dataset(tmp_path), []
    (tmp_path / "copy.py").write_text((ROOT / "evalcore/methods/istar.py").read_text())
    for settings in (
        {"istar": {"weight": 2}},
        {"methods": {"mine": f"{tmp_path}/copy.py:IStar"}, "mine": {"weight": 2}},
    ):
        found.append(logits(make_spec(data, shrunken("bert"), **settings), tmp_path / "run"))
    assert np.array_equal(*found)


def test_a_step_shows_the_batch_in_the_order_of_its_targets(shrunken, tmp_path):
    class Witness(evalcore.Method):
        def edit(self, model):
            self.model = model

        def term(self, step):
            stock = self.model(**step.inputs, labels=step.targets, output_hidden_states=True)
            torch.testing.assert_close([step.logits, step.task_loss], [stock.logits, stock.loss])
            torch.testing.assert_close(step.pooled, stock.hidden_states[-1][:, 0])
            step.log(step.epoch + step.progress)
            return 0

    spec = make_spec(small_dataset(tmp_path, train=16), shrunken("bert"), methods={"w": Witness}, dropout=0, epochs=2)
    work = workload(spec, quick_network(spec))
    assert [step.losses[1].item() for step in steps_of(work)] == [0.25, 0.5, 1.75, 2]


class Everything(evalcore.Method):
    """Has state, weights, random numbers, and hooks that change the model as training goes."""

    def __init__(self):
        self.steps = 0

    def edit(self, model):
        self.layers, self.probe = model.base_model.encoder.layer, nn.Linear(model.config.hidden_size, 1)
        self.layers.requires_grad_(False)

    def parameters(self):
        return self.probe.parameters()

    def start_epoch(self, epoch):
        if epoch.number:
            self.layers[-epoch.number].requires_grad_(True)
        self.layers[0].output.dense.weight.data.mul_(0.9)

    def term(self, step):
        step.log(self.probe.bias.detach() + self.layers[1].output.dense.bias.detach().norm())
        return (self.probe(step.pooled) - self.steps * random.random() - np.random.rand()).square().mean()

    def after_step(self, step):
        self.steps += 1


class Remembers(evalcore.Method):
    """Keeps its state in containers, an array, a generator, a copy of the model, and an object that a hook holds."""

    class Meter:
        total = 0.0

        def __call__(self, module, inputs, output):
            self.total += float(output.detach().abs().mean()) * module.training

    def edit(self, model):
        self.model, self.teacher = model, copy.deepcopy(model).requires_grad_(False)
        self.losses, self.counts, self.recent = [], collections.defaultdict(lambda: 0), collections.deque(maxlen=3)
        self.mean, self.chance, self.meter = np.zeros(2), np.random.default_rng(0), self.Meter()
        self.handles = [model.classifier.register_forward_hook(self.meter)]

    def term(self, step):
        self.losses.append(float(step.task_loss.detach()))
        self.counts[int(step.targets[0])] += 1
        self.recent.append(step.logits.detach().mean())
        self.mean = self.mean + self.chance.random(2)
        weight = sum(self.losses) + self.counts[1] + sum(self.recent) + self.mean.sum() + self.meter.total
        return 0.01 * (weight + self.teacher.classifier.weight.sum()) * step.logits.square().mean()

    def after_step(self, step):
        self.teacher.classifier.weight.lerp_(self.model.classifier.weight.detach(), 0.5)
        assert self.handles[0].id in self.model.classifier._forward_hooks


class CountedLora(LoRA):
    def term(self, step):
        self.seen = [*getattr(self, "seen", []), 1]
        return len(self.seen) * step.task_loss


@pytest.mark.parametrize("method", [Remembers, CountedLora])
def test_a_methods_state_is_saved_whatever_it_is_made_of(shrunken, tmp_path, monkeypatch, method):
    spec = make_spec(small_dataset(tmp_path), shrunken("bert"), methods={"mine": method}, epochs=2)
    try_run(spec)
    assert_it_resumes(spec, tmp_path, monkeypatch, stop=6)


@pytest.mark.parametrize("stop", [4, 10], ids=["between epochs", "within an epoch"])
def test_methods_combine_and_resume_to_the_very_same_files(shrunken, tmp_path, monkeypatch, stop):
    methods = {"all": Everything, "rdrop": EXAMPLES["rdrop"], "sgd": EXAMPLES["sgd"]}
    spec = make_spec(small_dataset(tmp_path), shrunken("bert"), methods=methods, cosreg={"weight": 1}, epochs=3)
    whole = assert_it_resumes(spec, tmp_path, monkeypatch, stop)
    assert read(tmp_path / "whole", "curve")["Everything"].is_unique  # its own weights train
    assert whole.details.trained_parameters == build_network(spec).model.num_parameters() + 33


def assert_it_resumes(spec, tmp_path, monkeypatch, stop):
    whole, steps = run(spec, tmp_path / "whole"), set()
    monkeypatch.setattr(saving, "SAVE_SECONDS", 0)

    def report(progress):
        steps.add(progress.fraction)
        if len(steps - {0}) == stop:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run(spec, tmp_path / "stopped", report, state_file=tmp_path / "state.pt")
    run(spec, tmp_path / "stopped", state_file=tmp_path / "state.pt")
    for name in ("predictions", "geometry", "curve"):
        assert len({(tmp_path / folder / f"{name}.parquet").read_bytes() for folder in ("whole", "stopped")}) == 1
    return whole


def test_code_that_is_put_into_the_model_runs_on_padded_batches(shrunken, tmp_path):
    class Noise(evalcore.Method):
        def edit(self, model):
            model.base_model.encoder.layer[0].register_forward_hook(lambda *_: None)

    spec = make_spec(small_dataset(tmp_path), shrunken("bert"), methods={"noise": Noise})
    assert run(spec, tmp_path / "run").provenance.path == "stock"


@pytest.mark.parametrize(
    ("body", "settings", "message"),
    [
        ("def term(self, step): return step.logits", {}, r"must return one number.*shape \[4, 2\]"),
        ("def term(self, step): pass", {}, "must return one number.*None"),
        ("def term(self, step): return step.logits.sum().item()", {}, "has no gradient"),
        ("def term(self, step): return step.logits.sum() * float('nan')", {}, "the term of Mine is nan"),
        ("def loss(self, step): return step.logits.sum()", {"label_smoothing": 0.1}, "which Mine does not use"),
        ("def edit(self, model): return torch.nn.Sequential(model)", {}, "in place"),
        ("def edit(self, model): model.dropout = torch.nn.Identity()", {"keep_weights": True}, "before_save"),
        ("def optimizer(self, groups): return torch.optim.SGD", {}, "must return a torch optimizer"),
        ("def optimizer(self, groups): return torch.optim.SGD(groups)", {"adam_beta1": 0.5}, "is for AdamW"),
        ("def edit(self, model): self.rows = (n for n in range(3))", {}, "Mine.rows cannot be saved"),
        (
            "seen = []\n    def term(self, step): self.seen.append(1); return len(self.seen) * step.task_loss",
            {},
            "after a stop and a resume, its second step gives another loss",
        ),
        ("def term(self, step): return step.language_model_loss()", {}, "must set needs_language_model"),
        ("def trem(self, step): return 0", {}, r"mine.py, line 3: trem is not a hook.*Did you mean 'term'"),
        ("def on_step_end(self, step): pass", {}, "on_step_end is not a hook"),
        ("def term(self): return 0", {}, r"line 3: the hook is called as term\(self, step\)"),
        ("weight: float = 1", {}, "has no hook"),
        (
            "sizes: dict = {}\n    def term(self, step): return 0",
            {},
            "Mine sizes has a type that a setting cannot have",
        ),
        ("size: int = 'a'\n    def term(self, step): return 0", {}, "Mine.size: should be a whole number"),
        ("def term(self, step) return 0", {}, "mine.py, line 3: SyntaxError"),
        ("raise SystemExit(2)", {}, "mine.py, line 3: SystemExit"),
        ("def term(self, step): return 0", {"lora": {"targets": ["query", "vlaue"]}}, "Did you mean 'value'"),
    ],
)
def test_a_mistake_that_would_pass_silently_or_fail_late_is_named(shrunken, tmp_path, body, settings, message):
    (tmp_path / "mine.py").write_text(f"import evalcore, torch\nclass Mine(evalcore.Method):\n    {body}\n")
    methods, data = {"mine": f"{tmp_path}/mine.py:Mine"}, small_dataset(tmp_path)
    with pytest.raises(EvalcoreError, match=message):
        try_run(make_spec(data, shrunken("bert"), methods=methods, **settings))
