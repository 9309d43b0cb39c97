"""Orders an outer fold's variables by importance, and scores each subset size on validation rows."""

from itertools import batched

import numpy as np

from sweep.stages.feature_selection.perturbation import (
    PerturbationArguments,
    compute_permutation_importance,
    compute_sensitivity_importance,
)
from sweep.stages.feature_selection.retraining import RetrainingArguments, SubsetScores, retrain_subsets
from sweep.stages.feature_selection.schedule import LazySchedule, get_next_size, list_subset_sizes
from sweep.stages.feature_selection.screening import Screening
from sweep.stages.scores import Scores, average_splits
from sweep.workflow.combinators import Request, Workflow, await_requests, await_tasks, gather
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate

SIZES_PER_GROUP = 16  # the subsets of a group share the layout of the largest, so smaller ones cost less
IMPORTANCE_TASKS = {"permutation": compute_permutation_importance, "sensitivity": compute_sensitivity_importance}


def list_leave_one_out_subsets(active: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return (1 + position, variable) masks: `active` itself, then `active` without each of `positions`."""
    subsets = np.tile(active, (1 + len(positions), 1))
    subsets[1 + np.arange(len(positions)), positions] = False
    return subsets


class Elimination:
    """Ranks `variables`, the cohort's indices that passed screening. A *position* is an index into that list.

    `warm_starts` holds each inner split's (member, weight) out-of-fold fit. Running fills `auc` (inner split,
    size), and by position `auc_loss` (retraining methods) or `importance` (the others).
    """

    def __init__(
        self,
        costs: CostModel,
        variables: list[int],
        candidate: Candidate,
        warm_starts: list[np.ndarray],
        screening: Screening | None,
    ) -> None:
        context = costs.context
        self._costs, self._variables, self._candidate, self._screening = costs, variables, candidate, screening
        self._settings, self._splits = context.study.variables, context.list_inner_splits(costs.outer)
        self._warm_starts = [weights[: self._settings.members] for weights in warm_starts]
        self.is_forced = np.isin(variables, context.find_variables(self._settings.keep, "variables.keep"))
        self.auc = np.full((len(self._splits), len(context.all_variables)), np.nan)
        self.auc_loss, self.importance = np.full((2, len(variables)), np.nan)

    def run(self) -> Workflow[list[int]]:
        """Return the positions, most important first."""
        return self._eliminate_backward() if self._settings.method == "backward" else self._rank_then_score_sizes()

    def _eliminate_backward(self) -> Workflow[list[int]]:
        """Each step retrains the active set beside its subsets, so that all get the same extra iterations."""
        active, schedule = np.ones(len(self._variables), bool), LazySchedule(self._settings)
        # By position: the AUC lost and the log loss gained when that variable was last evaluated.
        last_auc_loss, last_log_loss_gain = np.zeros((2, len(active)))
        eliminated: list[int] = []
        while (size := int(active.sum())) > 1:
            drop_count = size - get_next_size(size, int((active & self.is_forced).sum()), self._settings.step)
            removable = active & ~self.is_forced
            positions = np.flatnonzero(removable if removable.any() else active)
            least_important = np.lexsort((last_log_loss_gain[positions], last_auc_loss[positions]))
            positions = np.sort(positions[least_important[: schedule.count_evaluated(size, drop_count)]])

            subsets = list_leave_one_out_subsets(active, positions)
            scores, self._warm_starts = yield from self.retrain(subsets, self._settings.iterations)
            self.auc[:, size - 1] = scores.auc[:, 0]
            last_auc_loss[positions] = _compute_auc_loss(scores)
            last_log_loss_gain[positions] = average_splits(scores.log_loss[:, 1:] - scores.log_loss[:, :1])
            if not eliminated:
                self.auc_loss[positions] = last_auc_loss[positions]

            dropped = self._skip_correlated(positions[_order_least_important_first(scores)][:drop_count])
            active[dropped] = False
            eliminated += dropped
        scores, _ = yield from self.retrain(active[None], self._settings.iterations)
        self.auc[:, 0] = scores.auc[:, 0]
        return [*np.flatnonzero(active), *reversed(eliminated)]

    def _skip_correlated(self, positions: np.ndarray) -> list[int]:
        """Each of two correlated variables seems unimportant while the other stays, so a step drops only one."""
        pairs = set() if self._screening is None else set(map(tuple, self._screening.correlated_pairs.tolist()))
        dropped: list[int] = []
        for position in positions.tolist():
            if not any((self._variables[position], self._variables[other]) in pairs for other in dropped):
                dropped.append(position)
        return dropped

    def _rank_then_score_sizes(self) -> Workflow[list[int]]:
        order = yield from self._rank_in_one_step()
        order = order[np.argsort(~self.is_forced[order], kind="stable")]
        sizes = list_subset_sizes(len(order), int(self.is_forced.sum()), self._settings.step)
        ranks = np.argsort(order)
        # A subset may lack most variables, so it gets the iterations of a cold start.
        iterations = self._costs.context.study.training.iterations
        groups = [np.array(group) for group in batched(sizes, SIZES_PER_GROUP, strict=False)]
        results = yield from gather(self.retrain(ranks < group[:, None], iterations) for group in groups)
        self.auc[:, np.array(sizes) - 1] = np.hstack([scores.auc for scores, _ in results])
        return order.tolist()

    def _rank_in_one_step(self) -> Workflow[np.ndarray]:
        method, costs, hidden = self._settings.method, self._costs, self._candidate.hidden
        if method == "univariate":
            assert self._screening is not None
            p_values = self._screening.p_values[self._variables]
            self.importance = -np.log10(np.maximum(p_values, np.finfo(float).tiny))
            return np.argsort(p_values, kind="stable")
        if method == "drop_one":
            subsets = list_leave_one_out_subsets(np.ones(len(self._variables), bool), np.arange(len(self._variables)))
            scores, _ = yield from self.retrain(subsets, self._settings.iterations)
            self.auc_loss = _compute_auc_loss(scores)
            return _order_least_important_first(scores)[::-1]
        cost = costs.estimate_task(costs.estimate_layout(hidden, self._variables), 1, len(self._variables))
        arguments = [
            PerturbationArguments(split, self._variables, hidden, weights)
            for split, weights in zip(self._splits, self._warm_starts, strict=True)
        ]
        results = yield from await_tasks(IMPORTANCE_TASKS[method], arguments, cost)
        self.importance = average_splits(np.array([result.values for result in results]))
        return np.argsort(-self.importance, kind="stable")

    def retrain(self, subsets: np.ndarray, iterations: int) -> Workflow[tuple[Scores, list[np.ndarray]]]:
        """Retrain on each (subset, variable) mask. The first subset must contain the others.

        Returns (inner split, subset) scores, and each inner split's weights for the first subset.
        """
        costs, active = self._costs, subsets[0]
        layout = costs.estimate_layout(self._candidate.hidden, np.compress(active, self._variables).tolist())
        batching = costs.plan_batching(layout, len(self._warm_starts[0]), iterations)
        requests: list[Request[RetrainingArguments, SubsetScores]] = []
        for split, weights in zip(self._splits, self._warm_starts, strict=True):
            arguments = RetrainingArguments(split, self._variables, self._candidate, weights, active, iterations)
            requests.append(Request(retrain_subsets, arguments, batching, subsets))
        results = yield from await_requests(requests)
        scores = Scores(np.array([result.auc for result in results]), np.array([result.log_loss for result in results]))
        return scores, [first for result in results if (first := result.weights[0]) is not None]


def _compute_auc_loss(scores: Scores) -> np.ndarray:
    """Return the mean AUC of the first subset minus that of each other subset."""
    return average_splits(scores.auc[:, :1] - scores.auc[:, 1:])


def _order_least_important_first(scores: Scores) -> np.ndarray:
    """Order the subsets after the first by descending AUC. Log loss breaks the ties that small tables often have."""
    return np.lexsort((average_splits(scores.log_loss[:, 1:]), -average_splits(scores.auc[:, 1:])))
