"""The products that go to oneDNN are NumPy's, in every layout that a forward or backward pass has."""

import numpy as np
import pytest
import torch

from evalcore.training.amd_matmul import onednn_addmm, onednn_mm
from evalcore.training.devices import prepare_device

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="This torch has no oneDNN.")

LAYOUTS = {
    "plain": lambda rows, columns: torch.randn(rows, columns),
    "transposed": lambda rows, columns: torch.randn(columns, rows).T,
    "sliced": lambda rows, columns: torch.randn(rows + 1, 2 * columns)[1:, ::2],
    "offset": lambda rows, columns: torch.randn(rows + 1, columns)[1:],
    "expanded": lambda rows, columns: torch.randn(1, columns).expand(rows, columns),
}


def exact(tensor):
    return tensor.detach().double().numpy()


@pytest.mark.parametrize("shape", [(301, 384, 400), (3, 5, 2), (0, 5, 2), (6000, 6000, 1), (1, 6000, 6000)], ids=str)
@pytest.mark.parametrize("of_right", LAYOUTS)
def test_products_are_exact_to_fp32(shape, of_right):
    rows, inner, columns = shape
    right = LAYOUTS[of_right](inner, columns)
    bias = torch.randn(2 * columns)[::2]
    for make_left in LAYOUTS.values() if rows < 1000 else [LAYOUTS["transposed"]]:
        left = make_left(rows, inner)
        expected = exact(left) @ exact(right)
        tolerance = {"atol": 3e-5 * inner**0.5, "rtol": 0}
        np.testing.assert_allclose(onednn_mm(left, right), expected, **tolerance)
        np.testing.assert_allclose(onednn_addmm(bias, left, right), expected + exact(bias), **tolerance)
    scaled = onednn_addmm(bias, left, right, beta=2, alpha=0.5)
    np.testing.assert_allclose(scaled, expected / 2 + 2 * exact(bias), **tolerance)


def test_a_linear_layer_has_the_gradients_of_double_precision():
    prepare_device("cpu")
    gradients = []
    for dtype in (torch.float32, torch.float64):
        torch.manual_seed(0)
        layer = torch.nn.Linear(384, 400).to(dtype)
        states = torch.randn(10, 31, 384).to(dtype).requires_grad_()
        layer(states).square().sum().backward()
        gradients.append([exact(one.grad) for one in (states, layer.weight, layer.bias)])
    for found, expected in zip(*gradients, strict=True):
        assert np.abs(found - expected).max() < 1e-5 * np.abs(expected).max()


def test_a_mistake_in_the_shapes_has_torchs_own_message():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        onednn_mm(torch.ones(400, 400), torch.ones(401, 400))
