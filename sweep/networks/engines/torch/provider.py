"""The devices and cost model of the `torch` engine."""

from importlib.util import find_spec

from sweep.errors import InputError
from sweep.networks.engines.base import Engine
from sweep.networks.engines.provider import CostRates, EngineProvider
from sweep.networks.layout import Layout


class TorchProvider(EngineProvider):
    """PyTorch on the CPU, with one single-threaded worker per core."""

    libraries = ("torch",)
    cost_rates = CostRates(per_product=3e-11, per_unit=4e-10, per_loss=1.2e-9, per_weight_update=6e-9)
    runtime_bytes = 768 * 2**20  # resident host memory of PyTorch and its temporary tensors

    def check_available(self) -> None:
        if find_spec("torch") is None:
            raise InputError(
                'training.engine = "torch" needs PyTorch. Install it with `pip install torch`, or use engine = "cpu".'
            )

    def load(self) -> type[Engine]:
        self.check_available()
        from sweep.networks.engines.torch.engine import TorchEngine

        return TorchEngine

    def estimate_memory_bytes(self, layout: Layout) -> int:
        return self.runtime_bytes + super().estimate_memory_bytes(layout)


class CudaProvider(TorchProvider):
    """PyTorch on NVIDIA GPUs, with one worker per GPU."""

    cost_rates = CostRates(per_product=3e-13, per_unit=4e-12, per_loss=1.2e-11, per_weight_update=6e-11)
    runtime_bytes = 4 * 2**30  # an allowance for the CUDA context, cuBLAS and Triton's compiler
    has_linear_cost = False
    max_batch_networks = 16_384
    max_batch_cells = 200_000_000

    def get_worker_count(self, core_count: int) -> int:
        import torch

        return max(1, torch.cuda.device_count())

    def select_device(self, worker_index: int) -> None:
        import torch

        if device_count := torch.cuda.device_count():
            torch.cuda.set_device(worker_index % device_count)
