"""Run by test_triton.py, on a GPU or in Triton's interpreter."""

import pytest
import torch

from sweep.config.training import TrainingSettings
from sweep.networks.engines.torch import backward, fused

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.filterwarnings("ignore:overflow encountered in exp")
@pytest.mark.parametrize(
    ("unit_count", "row_count", "weighting_count"), [(1, 1, 1), (5, 300, 1), (16, 128, 3), (70, 45, 3)]
)
@pytest.mark.parametrize("loss", ["cross_entropy", "squared_error"])
@pytest.mark.parametrize("activation", ["tanh", "logistic"])
def test_fused_head_loss_matches_float64(unit_count, row_count, weighting_count, loss, activation):
    torch.manual_seed(0)
    products, weights = torch.randn(3, unit_count, row_count), torch.randn(3, 2 * unit_count + 8)
    products[1, :, :2] *= 300
    weights[2, -1] = -200
    outcome, sample_weights = torch.randint(2, (row_count + 3,)), torch.randint(3, (weighting_count, row_count + 3))
    training = TrainingSettings(loss=loss, activation=activation)

    def call_on_views(module, device, dtype):
        tensors = [tensor.to(device, dtype, copy=True) for tensor in (products, weights, outcome, sample_weights)]
        return module.compute_head_loss(tensors[0], tensors[1][:, 7:], tensors[2][3:], tensors[3][:, 3:], training)

    outputs, references = call_on_views(fused, DEVICE, torch.float32), call_on_views(backward, "cpu", torch.float64)
    for actual, expected in zip(outputs, references, strict=True):
        torch.testing.assert_close(actual.cpu().double(), expected, rtol=1e-5, atol=2e-5)
