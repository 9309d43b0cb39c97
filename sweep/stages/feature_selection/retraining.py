"""The task that retrains an inner split's ensemble on subsets of the variables, from warm starts."""

import numpy as np

from sweep.networks.batch import NetworkBatch
from sweep.networks.layout import Layout
from sweep.records import record, stored
from sweep.stages.scores import compute_scores
from sweep.stages.training import get_absolute_decay, predict_member_risks, require_finite_weights
from sweep.workflow.context import Context
from sweep.workflow.grid import Candidate
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task


@record
class RetrainingArguments:
    """`active` is a (variable,) mask over `variables` that contains every subset. `weights` is (member, weight)."""

    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    candidate: Candidate = stored("candidate")
    weights: np.ndarray = stored("weights")
    active: np.ndarray = stored("active")
    iterations: int = stored("iterations")


@record
class SubsetScores:
    """(subset,) validation scores. `weights` holds the retrained ensemble only for the subset that equals `active`."""

    auc: np.ndarray = stored("auc")
    log_loss: np.ndarray = stored("log_loss")
    weights: list[np.ndarray | None] = stored("weights")


@define_task("eliminate", version=1, stage="eliminate", settings=("training",))
def retrain_subsets(context: Context, arguments: RetrainingArguments, items: np.ndarray) -> SubsetScores:
    """Retrain the ensemble once per row of `items`, a (subset, variable) mask."""
    split, candidate = context.get_split(arguments.split, arguments.variables), arguments.candidate
    training, validation, member_count = split.training, split.held_out, len(arguments.weights)
    # Inactive inputs are removed from the layout, so that later steps cost less.
    active_inputs = arguments.active[split.encoder.variable_of_input]
    layout = Layout(int(active_inputs.sum()), candidate.hidden)
    active_weights = Layout(len(active_inputs), candidate.hidden).get_weight_mask(active_inputs)
    decay = get_absolute_decay(split, candidate.hyperparameters.decay, candidate.relative_decay)
    batch = NetworkBatch(
        layout,
        np.tile(arguments.weights[:, active_weights], (len(items), 1)),
        np.full(len(items) * member_count, decay),
        np.repeat(items[:, split.encoder.variable_of_input[active_inputs]], member_count, axis=0),
        None if training.sample_weights is None else training.sample_weights[None],
    )
    engine = training.create_engine(training.inputs.compress(active_inputs, axis=1))
    weights = require_finite_weights(engine.train(batch, arguments.iterations))
    validation_inputs = validation.inputs.compress(active_inputs, axis=1)
    risks = predict_member_risks(validation, layout, weights, member_count, validation_inputs)
    scores = compute_scores(validation, risks.mean(axis=1))

    returned_weights: list[np.ndarray | None] = [None] * len(items)
    for index in np.flatnonzero((items == arguments.active).all(axis=1)):
        returned_weights[index] = expanded = np.zeros_like(arguments.weights)
        expanded[:, active_weights] = weights[index * member_count : (index + 1) * member_count]
    return SubsetScores(scores.auc, scores.log_loss, returned_weights)
