import numpy as np
import pytest
import torch

from evalcore.hidden_states.isotropy import isoscore_star
from evalcore.models.build import build_network
from evalcore.models.collation import StaticShape
from evalcore.training.devices import prepare_device
from evalcore.training.hooks import Epoch
from evalcore.training.methods import build_methods
from tests.support import make_spec, read, run, small_dataset, term


def by_eigenvalues(points, reference, shrinkage):
    """IsoScore* step by step, through the eigenvalues, as its paper defines it."""
    eigenvalues = torch.linalg.eigvalsh((1 - shrinkage) * torch.cov(points.T) + shrinkage * reference)
    d = len(eigenvalues)
    defect = (d**0.5 * eigenvalues / eigenvalues.norm() - 1).norm() / (2 * (d - d**0.5)) ** 0.5
    used = (d - defect**2 * (d - d**0.5)) ** 2 / d**2
    return (d * used - 1) / (d - 1)


@pytest.mark.parametrize(("count", "shrinkage"), [(200, 0), (200, 0.2), (9, 0.8)])
def test_istar_and_its_gradient_agree_with_the_eigenvalue_version(count, shrinkage):
    torch.manual_seed(0)
    points = (torch.randn(count, 16).double() @ torch.randn(16, 16).double() + 3).requires_grad_()
    reference = torch.cov((torch.randn(500, 16).double() * torch.arange(1, 17)).T)
    ours, theirs = (function(points, reference, shrinkage) for function in (isoscore_star, by_eigenvalues))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(value, points)[0] for value in (ours, theirs)))


@pytest.mark.parametrize("shape", [None, StaticShape(40, 300)], ids=["exact", "with filler"])
@pytest.mark.parametrize("layout", ["stock", "packed"])
@pytest.mark.parametrize("layer", [None, 1])
def test_the_terms_are_taken_on_real_tokens_of_the_right_layers(tmp_path, layer, layout, shape):
    spec = make_spec(small_dataset(tmp_path), istar={"weight": 1, "layer": layer}, cosreg={"weight": 1})
    network, rows = build_network(spec).eval(), spec.data.read("train")
    network.layout = layout
    inputs, (istar, cosreg) = network.encode(rows, spec.training), build_methods(spec).values()

    def stock_states(count):
        batch = network.tokenizer(list(rows["text"][:count]), padding=True, return_tensors="pt")
        hidden = network.model(**batch, output_hidden_states=True).hidden_states
        return [states[batch["attention_mask"].bool()].detach().double() for states in hidden]

    def points(states):
        return states[layer] if layer else torch.cat(states[1:])

    istar.start_epoch(Epoch(0, network, inputs, prepare_device("cpu"), 1))
    assert not istar.reference.requires_grad
    sequences = inputs.sequences(np.arange(8))
    states = stock_states(8)
    expected = 1 - by_eigenvalues(points(states), torch.cov(points(stock_states(32)).T), 0.2)
    assert term(istar, network, sequences, shape).item() == pytest.approx(expected.item(), abs=1e-5)
    cosines = torch.cosine_similarity(states[-1][:, None], states[-1], dim=-1).fill_diagonal_(0)
    assert term(cosreg, network, sequences, shape).item() == pytest.approx(cosines.mean().item(), abs=1e-5)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("task", ["sample_reviews", "sample_similarity", "squad_v2"])
@pytest.mark.parametrize("family", ["albert", "bert", "distilbert"])
def test_both_regularisers_decrease_on_every_family_kind_and_precision(shrunken, tmp_path, family, task, precision):
    settings = {"istar": {"weight": 30}, "cosreg": {"weight": 30}, "epochs": 4, "learning_rate": 3e-3}
    result = run(
        make_spec(small_dataset(tmp_path, task), shrunken(family), precision=precision, **settings), tmp_path / "run"
    )
    curve = read(tmp_path / "run", "curve")
    assert result.provenance.precision == precision
    assert (curve[["istar", "cosreg"]][-4:].mean() < curve[["istar", "cosreg"]][:4].mean()).all()


def test_on_a_real_model_the_sign_of_the_weight_sets_the_direction(tmp_path):
    data, found = small_dataset(tmp_path, train=240, validation=60), {}
    recipes = {
        "plain": {},
        "up": {"istar": {"weight": 3}},
        "down": {"istar": {"weight": -3}},
        "cosreg": {"cosreg": {"weight": 3}},
    }
    for name, settings in recipes.items():
        found[name] = run(make_spec(data, **settings), tmp_path / name).details.geometry["all"]
    assert found["down"]["isoscore"] < found["plain"]["isoscore"] < found["up"]["isoscore"]
    assert found["cosreg"]["mean_norm"] < found["plain"]["mean_norm"] / 2
