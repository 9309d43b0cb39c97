"""Run by test_triton.py. Compilation needs no GPU."""

import pytest
import triton
from triton.backends.compiler import GPUTarget

from sweep.config.grid import MAX_UNITS
from sweep.config.training import TrainingSettings
from sweep.networks.engines.torch import fused

HOPPER = GPUTarget("cuda", 90, 32)


@pytest.mark.parametrize("unit_count", [1, MAX_UNITS])
@pytest.mark.parametrize(("loss", "activation"), [("cross_entropy", "tanh"), ("squared_error", "logistic")])
def test_fused_head_loss_compiles(unit_count, loss, activation):
    kernel = fused.compute_head_loss_kernel
    signature = dict(zip(kernel.arg_names, ["*fp32"] * 6 + ["i32"] * 3 + ["constexpr"] * 4, strict=True))
    constants = fused.get_kernel_constants(unit_count, TrainingSettings(loss=loss, activation=activation))
    binary = triton.compile(triton.compiler.ASTSource(kernel, signature, constants), HOPPER).asm["cubin"]
    assert binary.startswith(b"\x7fELF")
