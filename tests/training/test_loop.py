import copy

import numpy as np
import pytest
import torch
import transformers

from evalcore.config.training import Training
from evalcore.models.build import build_network
from evalcore.training.batches import epoch_steps
from evalcore.training.devices import prepare_device
from evalcore.training.optimizer import parameter_groups, rate_factor
from tests.models.test_network import without_dropout
from tests.support import make_spec, small_dataset, steps_of, workload


def trained(spec, halvings=0, layout="trimmed"):
    network = without_dropout(build_network(spec))
    steps = steps_of(workload(spec, network, prepare_device("cpu", halvings=halvings)), layout)
    return network, [float(step.losses[0]) for step in steps]


@pytest.mark.parametrize("layout", ["stock", "trimmed"])
def test_the_losses_are_those_of_a_stock_transformers_loop(tmp_path, layout):
    spec = make_spec(small_dataset(tmp_path, train=30), epochs=3, warmup=0.2, weight_decay=0.5, learning_rate=1e-3)
    start, rows = without_dropout(build_network(spec)), spec.data.read("train")
    model = copy.deepcopy(start.model)
    groups = [
        {
            "params": [p for n, p in model.named_parameters() if ("bias" in n or "Norm" in n) == spared],
            "weight_decay": decay,
        }
        for spared, decay in ((True, 0), (False, 0.5))
    ]
    optimizer = torch.optim.AdamW(groups, lr=1e-3)
    schedule = transformers.get_linear_schedule_with_warmup(optimizer, 3, 12)
    expected = []
    for items in (items for epoch in range(3) for items in epoch_steps(30, 8, spec.seed, epoch)):
        batch = start.tokenizer(list(rows["text"][items]), padding=True, return_tensors="pt")
        loss = model(**batch, labels=torch.tensor(rows["label"][items].tolist())).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        expected.append(loss.item())
    network, losses = trained(spec, layout=layout)
    assert losses == pytest.approx(expected, abs=1e-4)
    # Also the embeddings of tokens that never occur, which only decay.
    embeddings = [own.get_input_embeddings().weight for own in (network.model, model)]
    torch.testing.assert_close(*embeddings, atol=2e-4, rtol=0)


def test_accumulation_equals_one_large_batch_also_with_a_short_last_one(tmp_path):
    data = small_dataset(tmp_path, train=30)
    whole = trained(make_spec(data, epochs=2, batch_size=12))[1]
    assert trained(make_spec(data, epochs=2, batch_size=4, gradient_accumulation=3))[1] == pytest.approx(
        whole, abs=1e-5
    )
    assert trained(make_spec(data, epochs=2, batch_size=12), halvings=3)[1] == pytest.approx(whole, abs=1e-5)


def test_an_epoch_sees_every_example_once_in_an_order_set_by_the_seed():
    orders = [np.concatenate(epoch_steps(50, 8, seed, epoch)).tolist() for seed, epoch in ((1, 0), (1, 1), (2, 0))]
    assert all(sorted(order) == list(range(50)) for order in orders)
    assert len(set(map(tuple, orders))) == 3


@pytest.mark.parametrize("schedule", ["linear", "cosine", "constant"])
def test_schedules_agree_with_transformers(schedule):
    name = "constant_with_warmup" if schedule == "constant" else schedule
    stock = transformers.get_scheduler(name, torch.optim.SGD([torch.zeros(1)], lr=1), 6, 55).lr_lambdas[0]
    settings = Training(schedule=schedule, warmup=0.1)
    assert [rate_factor(step, 55, settings) for step in range(55)] == pytest.approx(list(map(stock, range(55))))


def test_layer_decay_lowers_the_rate_from_the_head_to_the_embeddings(tmp_path):
    spec = make_spec(small_dataset(tmp_path), layer_decay=0.5, learning_rate=1)
    network = build_network(spec)
    rates = {p: group["lr"] for group in parameter_groups(network, spec.training) for p in group["params"]}
    bert = network.model.bert
    parts = [network.model.classifier, bert.pooler, *bert.encoder.layer[::-1], bert.embeddings]
    assert [{rates[p] for p in part.parameters()} for part in parts] == [{1}, {1}, {0.5}, {0.25}, {0.125}]


def test_a_frozen_encoder_does_not_move(tmp_path):
    spec = make_spec(small_dataset(tmp_path), freeze_encoder=True, weight_decay=0.1)
    before, after = build_network(spec).model.state_dict(), trained(spec)[0].model.state_dict()
    assert [name for name in before if not torch.equal(before[name], after[name])] == [
        "classifier.weight",
        "classifier.bias",
    ]
