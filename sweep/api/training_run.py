"""What needs a model's training rows, which only its run holds."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sweep.errors import InputError
from sweep.model.final_model import Model
from sweep.model.prediction import ColumnFunction
from sweep.storage.run_directory import RunDirectory

if TYPE_CHECKING:
    from sweep.workflow.context import Context


def is_run_directory(path: Path) -> bool:
    """Return whether `path` holds the checkpoints of a run."""
    return RunDirectory(path).is_run()


def load_training_context(model: Model, run: Path) -> Context:
    """Return the frozen inputs of `run`. Raises InputError if it is not the run that trained `model`."""
    from sweep.storage.snapshot import load_context

    context = load_context(RunDirectory.open_existing(run))
    if not np.array_equal(Model.load(run).ensemble.weights, model.ensemble.weights):
        raise InputError(f"{run} is not the run that trained this model, so it does not hold its training rows.")
    return context


def make_reliability_function(model: Model, run: Path) -> ColumnFunction:
    """Return a function for the columns `divergence` and `reliable`, which retrains `model` on the rows of `run`."""
    from sweep.stages.reliability import compute_divergences
    from sweep.workflow.splits import SplitId

    threshold = model.reliability_threshold
    if threshold is None:
        raise InputError("This model has no reliability threshold. Train it with reliability.transductive = true.")
    context = load_training_context(model, run)
    variable_indices = context.find_variables([variable.name for variable in model.variables], "The model")
    subset = context.get_split(SplitId(context.final), variable_indices).training
    settings = model.study.training.model_copy(update={"engine": "cpu", "device": "cpu"})

    def compute_reliability(values: np.ndarray) -> dict[str, np.ndarray]:
        inputs = model.encoder.transform(values)
        divergence = compute_divergences(
            model.ensemble, model.weight_decay, settings, subset.inputs, subset.outcome, subset.sample_weights, inputs
        )
        return {"divergence": divergence, "reliable": divergence <= threshold}

    return compute_reliability
