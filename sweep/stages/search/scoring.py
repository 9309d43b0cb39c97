"""The search's task: train candidates of one architecture on one inner split, and score them."""

import numpy as np

from sweep.networks.batch import TrainingStatus
from sweep.records import record, stored
from sweep.stages.scores import compute_scores
from sweep.stages.training import predict_member_risks, train_ensembles
from sweep.workflow.context import Context
from sweep.workflow.grid import Hyperparameters, count_trained_members
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import define_task


@record
class SearchArguments:
    """`member_counts` are the ensemble sizes to score, in ascending order."""

    split: SplitId = stored("split")
    variables: list[int] = stored("variables")
    hidden: tuple[int, ...] = stored("hidden")
    member_counts: list[int] = stored("members")
    relative_decay: bool = stored("relative_decay")


@record
class SearchScores:
    """Each field is (item, member count), and NaN where a member diverged."""

    auc: np.ndarray = stored("auc")
    log_loss: np.ndarray = stored("log_loss")
    objective: np.ndarray = stored("objective")  # mean over the members
    iterations: np.ndarray = stored("iterations")  # mean over the members


def list_member_counts(hidden: tuple[int, ...], ensemble_sizes: list[int]) -> list[int]:
    """Return the distinct numbers of networks that `ensemble_sizes` need, in ascending order."""
    return sorted({count_trained_members(hidden, size) for size in ensemble_sizes})


@define_task("search", version=1, stage="search", settings=("training",))
def score_candidates(context: Context, arguments: SearchArguments, items: np.ndarray) -> SearchScores:
    """Score each row of `items`, a `Hyperparameters`. Smaller ensembles are prefixes of the largest."""
    split, member_counts = context.get_split(arguments.split, arguments.variables), np.array(arguments.member_counts)
    largest = arguments.member_counts[-1]
    hyperparameters = [Hyperparameters(*row) for row in items]
    layout, result = train_ensembles(split, arguments.hidden, hyperparameters, largest, arguments.relative_decay)
    is_diverged = (result.status == TrainingStatus.NOT_FINITE).reshape(-1, largest)

    def average_prefixes(values_by_network: np.ndarray) -> np.ndarray:
        values = values_by_network.reshape(len(items), largest, -1)
        values[is_diverged] = np.nan
        return np.cumsum(values, axis=1)[:, member_counts - 1] / member_counts[:, None].astype(np.float32)

    risks = average_prefixes(predict_member_risks(split.held_out, layout, result.weights, largest))
    scores = compute_scores(split.held_out, risks)
    objective, iterations = average_prefixes(result.objective)[..., 0], average_prefixes(result.iterations)[..., 0]
    return SearchScores(scores.auc, scores.log_loss, objective, iterations)
