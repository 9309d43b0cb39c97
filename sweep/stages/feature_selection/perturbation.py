"""Tasks that measure each variable's importance to a trained ensemble, without retraining."""

import numpy as np

from sweep.networks.layout import Layout
from sweep.records import record, stored
from sweep.stages.scores import compute_scores
from sweep.stages.training import predict_member_risks
from sweep.workflow.context import Context
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import Split, SplitId
from sweep.workflow.tasks import define_task

PERMUTATION_COUNT = 5
SENSITIVITY_QUANTILES = np.array([0, 0.25, 0.5, 0.75, 1])


@record
class PerturbationArguments:
    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    hidden: tuple[int, ...] = stored("hidden")
    weights: np.ndarray = stored("weights")  # (member, weight)


@record
class Importance:
    """(variable,) importance on the validation rows; larger is more important."""

    values: np.ndarray = stored("values")


@define_task("permutation_importance", version=1, stage="eliminate", settings=("training",))
def compute_permutation_importance(context: Context, arguments: PerturbationArguments) -> Importance:
    """Return the validation AUC lost when each variable is permuted."""
    split = context.get_split(arguments.split, arguments.variables)
    validation, generator = split.held_out, context.create_generator(RandomStream.PERMUTATIONS, *split.id)
    permutations = [generator.permutation(validation.inputs) for _ in range(PERMUTATION_COUNT)]
    original_auc = compute_scores(validation, _predict_replaced(split, arguments, 0, [validation.inputs])).auc[0]
    permuted_aucs = [
        compute_scores(validation, _predict_replaced(split, arguments, variable, permutations)).auc.mean()
        for variable in range(len(arguments.variables))
    ]
    return Importance(original_auc - np.array(permuted_aucs))


@define_task("sensitivity_importance", version=1, stage="eliminate", settings=("training",))
def compute_sensitivity_importance(context: Context, arguments: PerturbationArguments) -> Importance:
    """Return the mean range of the predicted risk as each variable passes through its levels or quantiles."""
    split = context.get_split(arguments.split, arguments.variables)
    importance = np.empty(len(arguments.variables))
    for variable, column in enumerate(split.encoder.impute(split.training.values)):
        if split.columns[variable].levels:
            _, rows = np.unique(column, return_index=True)
        else:
            rows = np.argsort(column)[np.round(SENSITIVITY_QUANTILES * (len(column) - 1)).astype(int)]
        risks = _predict_replaced(split, arguments, variable, list(split.training.inputs[rows]))
        importance[variable] = np.ptp(risks, axis=0).mean()
    return Importance(importance)


def _predict_replaced(
    split: Split, arguments: PerturbationArguments, variable: int, replacements: list[np.ndarray]
) -> np.ndarray:
    """Return (replacement, validation row) risks with the inputs of `variable` taken from each replacement."""
    layout, weights = Layout(split.encoder.input_count, arguments.hidden), arguments.weights
    is_replaced = split.encoder.variable_of_input == variable
    risks = []
    for replacement in replacements:
        inputs = np.where(is_replaced, replacement, split.held_out.inputs)
        risks.append(predict_member_risks(split.held_out, layout, weights, len(weights), inputs)[0].mean(axis=0))
    return np.array(risks)
