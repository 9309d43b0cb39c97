"""The engine for each pair of `training.engine` and `training.device`."""

from sweep.config.training import TrainingSettings
from sweep.networks.engines.cpu.provider import CpuProvider
from sweep.networks.engines.provider import EngineProvider
from sweep.networks.engines.torch.provider import CudaProvider, TorchProvider

PROVIDERS: dict[tuple[str, str], type[EngineProvider]] = {
    ("cpu", "cpu"): CpuProvider,
    ("torch", "cpu"): TorchProvider,
    ("torch", "cuda"): CudaProvider,
}


def get_engine_provider(training: TrainingSettings) -> EngineProvider:
    """Return the provider that `training` selects. This imports neither Numba nor PyTorch."""
    return PROVIDERS[training.engine, training.device](training)
