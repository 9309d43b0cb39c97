"""Select a neural network and its variables for a binary outcome in a table."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sweep import stats
    from sweep.api.comparison import compare
    from sweep.api.estimator import EnsembleClassifier
    from sweep.api.planning import plan
    from sweep.api.results import Results
    from sweep.api.running import run
    from sweep.api.submitting import submit
    from sweep.api.validation import validate
    from sweep.errors import InputError, RunError
    from sweep.model.final_model import Model

__all__ = [
    "EnsembleClassifier",
    "InputError",
    "Model",
    "Results",
    "RunError",
    "compare",
    "plan",
    "run",
    "stats",
    "submit",
    "validate",
]
__version__ = "0.1.0"

_MODULE_BY_NAME = {
    "EnsembleClassifier": "api.estimator",
    "InputError": "errors",
    "Model": "model.final_model",
    "Results": "api.results",
    "RunError": "errors",
    "compare": "api.comparison",
    "plan": "api.planning",
    "run": "api.running",
    "submit": "api.submitting",
    "validate": "api.validation",
}


def __getattr__(name: str) -> Any:
    """Import each name on first use, which keeps `import sweep` and the commands fast."""
    if name == "stats":
        return import_module("sweep.stats")
    if name in _MODULE_BY_NAME:
        return getattr(import_module(f"sweep.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'sweep' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
