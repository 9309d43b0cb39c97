"""Training ensembles on a split."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sweep.errors import RunError
from sweep.networks import forward
from sweep.networks.batch import NetworkBatch, TrainingResult, TrainingStatus
from sweep.networks.layout import Layout
from sweep.workflow.grid import Candidate, Hyperparameters, compute_decay_unit
from sweep.workflow.seeds import RandomStream
from sweep.workflow.splits import Split, Subset

NO_REPLICATE = -1
# A network has diverged if its objective exceeds the constant model's by this factor. Line searches never increase
# the objective, so their factor only has to pass the penalty on the initial weights.
MAX_OBJECTIVE_RATIO = {"sgd": 1.5, "lbfgs": 1000.0, "cg": 1000.0}
MAX_ABSOLUTE_WEIGHT = 1e6
DIVERGENCE_HINT = "Remove the largest values of grid.step_size or grid.weight_decay."


class Replicate(NamedTuple):
    """A bootstrap sample: its index, which seeds its initial weights, and the (training row,) draw counts."""

    number: int
    counts: np.ndarray


def get_absolute_decay(split: Split, decay: float, is_relative: bool) -> float:
    """Return the L2 penalty on `split` for a decay of the grid."""
    return decay * compute_decay_unit(len(split.observed.rows), split.event_rate) if is_relative else decay


def train_ensembles(
    split: Split,
    hidden: tuple[int, ...],
    hyperparameters: Sequence[Hyperparameters],
    member_count: int,
    relative_decay: bool,
    replicates: Sequence[Replicate] | None = None,
    batch_invariant: bool = True,
) -> tuple[Layout, TrainingResult]:
    """Train one ensemble per entry of `hyperparameters` from cold starts. Networks are ordered (ensemble, member).

    A member has the same initial weights in every ensemble, so comparisons are paired, unless `replicates` gives
    each ensemble its own bootstrap sample. An itemized task needs `batch_invariant`: see `Engine`.
    """
    layout, subset = Layout(split.encoder.input_count, hidden), split.training
    decays, step_sizes, epochs = np.repeat(np.array(hyperparameters, float), member_count, axis=0).T
    decays = decays * get_absolute_decay(split, 1.0, relative_decay)
    sample_weights = None if subset.sample_weights is None else subset.sample_weights[None]
    if replicates is not None:
        counts = np.repeat(np.array([replicate.counts for replicate in replicates], np.float32), member_count, axis=0)
        sample_weights = counts if sample_weights is None else counts * sample_weights.astype(np.float32)

    def draw_weights(restart: int, replicate: int) -> np.ndarray:
        generator = split.context.create_generator(RandomStream.INITIAL_WEIGHTS, *split.id, restart, replicate, *hidden)
        return layout.initialize_weights(generator, member_count, split.event_rate)

    engine, restarts = subset.create_engine(batch_invariant=batch_invariant), []
    for restart in range(split.context.study.training.restarts if hidden else 1):
        if replicates is None:
            weights = np.tile(draw_weights(restart, NO_REPLICATE), (len(hyperparameters), 1))
        else:
            weights = np.concatenate([draw_weights(restart, replicate.number) for replicate in replicates])
        result = engine.train(NetworkBatch(layout, weights, decays, None, sample_weights, step_sizes, epochs))
        # A bootstrap sample has its own event rate, so its objective has another scale.
        is_diverged = is_objective_diverged(split, result.objective) if replicates is None else False
        result.status[is_diverged | (np.abs(result.weights).max(axis=1) > MAX_ABSOLUTE_WEIGHT)] = (
            TrainingStatus.NOT_FINITE
        )
        restarts.append(result)
    return layout, _select_best_restarts(restarts)


def is_objective_diverged(split: Split, objective: np.ndarray) -> np.ndarray:
    """Return where a training objective is far above that of predicting the event rate for every row."""
    training, rate = split.context.study.training, split.event_rate
    entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)
    constant_objective = entropy if training.loss == "cross_entropy" else rate * (1 - rate)
    return objective > MAX_OBJECTIVE_RATIO[training.optimizer] * constant_objective


def _select_best_restarts(restarts: list[TrainingResult]) -> TrainingResult:
    objectives = [np.where(result.status == TrainingStatus.NOT_FINITE, np.inf, result.objective) for result in restarts]
    best = (np.argmin(objectives, axis=0), np.arange(len(objectives[0])))
    fields = {name: np.array([getattr(result, name) for result in restarts])[best] for name in vars(restarts[0])}
    return TrainingResult(**fields)


def train_candidate(split: Split, candidate: Candidate) -> tuple[Layout, np.ndarray]:
    """Return the layout and the (member, weight) weights of `candidate` trained on `split`."""
    layout, result = train_ensembles(
        split,
        candidate.hidden,
        [candidate.hyperparameters],
        candidate.member_count,
        candidate.relative_decay,
        batch_invariant=False,
    )
    return layout, require_finite_weights(result)


def require_finite_weights(result: TrainingResult) -> np.ndarray:
    """Return the (network, weight) weights. Raises RunError if any network diverged."""
    if (result.status == TrainingStatus.NOT_FINITE).any():
        raise RunError(f"The best candidate diverged when it was retrained. {DIVERGENCE_HINT}")
    return result.weights


def predict_member_risks(
    subset: Subset, layout: Layout, weights: np.ndarray, member_count: int, inputs: np.ndarray | None = None
) -> np.ndarray:
    """Return (ensemble, member, row) risks from (network, weight) `weights`. `inputs` replaces the subset's."""
    with np.errstate(invalid="ignore"):
        logits = subset.create_engine(inputs).compute_logits(layout, weights)
        return forward.sigmoid(logits).reshape(-1, member_count, len(subset.rows))
