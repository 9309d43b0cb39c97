"""The distribution of missing values given the known ones, estimated from training predictors alone.

Each variable is mapped to scores (see `marginals`), of which only the mean and covariance are kept. Missing scores are
drawn one after another from their linear regression on the known and the already drawn scores: a numeric score with
normal noise, an indicator with the regression as its probability. Draws use fixed quasi-random points, so they depend
on nothing but the row. `report/templates/missing.js` repeats the computation.
"""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property

import numpy as np

from sweep.data.cohort import Variable
from sweep.preprocessing.marginals import DiscreteMarginal, Marginal, compute_normal_scores, fit_marginal
from sweep.records import record, stored

DRAW_COUNT = 64
MAX_BLOCK_SCORES = 200  # wider tables are modelled in independent blocks of adjacent variables, at linear cost
MAX_TRAINING_ROWS = 10_000
MAX_EM_ITERATIONS = 25
EM_TOLERANCE = 0.005  # on the change of a correlation
MAX_EM_CELLS, MIN_EM_ROWS = 2**22, 1000  # a row costs at least the square of its missing count
CELLS_PER_BATCH = 2**21
MIN_VARIANCE = 1e-6
STRATUM_OFFSET = 0.5 + 2**0.5 * 1e-6  # irrational, so that no point equals a fraction of rows


@record
class ScoreBlock:
    """The joint distribution of the scores of adjacent variables.

    Attributes:
        marginals: One for each variable.
        mean: Shape (score,).
        precision: The inverse covariance, of shape (score, score).
    """

    marginals: list[Marginal] = stored("marginals")
    mean: np.ndarray = stored("mean")
    precision: np.ndarray = stored("precision")

    @cached_property
    def variable_of_score(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.marginals)), [marginal.score_count for marginal in self.marginals])

    def draw_scores(self, scores: np.ndarray, indices: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return draws of shape (row, missing score, draw).

        `scores` (row, score) is NaN at `indices` (row, missing score). `points` is (2, missing score, row or 1, draw):
        uniform and normal deviates.
        """
        # In reverse order, the Cholesky factor of the precision regresses each score on the earlier ones.
        precision = self.precision[indices[:, :, None], indices[:, None, :]]
        factor = np.linalg.cholesky(precision[:, ::-1, ::-1])[:, ::-1, ::-1]
        expected = _compute_conditional_means(self, scores, indices, precision)
        variables = self.variable_of_score[indices]
        is_indicator = np.array([isinstance(marginal, DiscreteMarginal) for marginal in self.marginals])[variables]

        draws, drawn_residuals, mean_residuals = np.empty((3, *indices.shape, points.shape[-1]))
        uniforms = points[0, 0]
        for step in range(indices.shape[1]):
            # The levels of a variable are drawn together: each gets its probability given the other variables alone,
            # and an adjacent subinterval of one uniform deviate.
            is_own = variables[:, None, :step] == variables[:, step, None, None]
            diagonal = factor[:, step, step, None]
            slopes = -factor[:, None, :step, step] / diagonal[:, None]
            shift = (slopes * ~is_own) @ drawn_residuals[:, :step] + (slopes * is_own) @ mean_residuals[:, :step]
            mean = expected[:, step, None] + shift[:, 0]
            uniforms = np.where(is_own.any(axis=2), uniforms, points[0, step])
            is_set = (uniforms >= 0) & (uniforms < mean)
            uniforms = uniforms - np.maximum(mean, 0)
            draws[:, step] = np.where(is_indicator[:, step, None], is_set, mean + points[1, step] / diagonal)
            drawn_residuals[:, step], mean_residuals[:, step] = draws[:, step] - expected[:, step, None], shift[:, 0]
        return draws

    def fill_draws(self, draws: np.ndarray, missing: np.ndarray, points: np.ndarray) -> None:
        """Overwrite the `missing` (row, variable) cells of `draws` (row, draw, variable).

        `points` is (2, dimension, row, draw).
        """
        scores = _compute_scores(self.marginals, draws[:, 0], missing)
        is_drawn = np.isnan(scores)
        offsets = np.cumsum(is_drawn).reshape(is_drawn.shape) - 1  # of each missing score in `drawn_scores`
        drawn_scores = np.empty((is_drawn.sum(), draws.shape[1]))
        for rows, indices in _batch_by_missing_count(is_drawn):
            row_points = points[:, : indices.shape[1], rows]
            drawn_scores[offsets[rows[:, None], indices]] = self.draw_scores(scores[rows], indices, row_points)
        for variable in np.flatnonzero(missing.any(axis=0)):
            rows = np.flatnonzero(missing[:, variable])
            variable_scores = drawn_scores[offsets[np.ix_(rows, self.variable_of_score == variable)]]
            draws[rows, :, variable] = self.marginals[variable].from_scores(variable_scores, points[0, -1, rows])


@record
class ConditionalSampler:
    """Draws plausible values for the missing cells of a row.

    Attributes:
        blocks: Together they hold every variable, in order.
        strata: Shape (dimension, draw). Each row is a permutation of the `DRAW_COUNT` equally probable strata.
    """

    blocks: list[ScoreBlock] = stored("blocks")
    strata: np.ndarray = stored("strata")

    @cached_property
    def marginals(self) -> list[Marginal]:
        return [marginal for block in self.blocks for marginal in block.marginals]

    def find_missing(self, values: np.ndarray) -> np.ndarray:
        """Return a mask of the cells of `values` (row, variable) that are NaN or a level unseen in training."""
        missing = np.empty(values.shape, bool)
        for index, marginal in enumerate(self.marginals):
            missing[:, index] = marginal.find_missing(values[:, index])
        return missing

    def draw_values(self, values: np.ndarray, draw_indices: np.ndarray | None = None) -> np.ndarray:
        """Return completed copies of `values` (row, variable), of shape (row, draw, variable).

        `draw_indices` (row, draw) selects some of the `DRAW_COUNT` draws for each row; the default is all.
        """
        missing = self.find_missing(values)
        draws = np.repeat(values[:, None], DRAW_COUNT if draw_indices is None else draw_indices.shape[1], axis=1)
        start = 0
        for block_index, block in enumerate(self.blocks):
            columns = slice(start, start := start + len(block.marginals))
            if missing[:, columns].any():
                points = get_deviates()[:, np.roll(self.strata, -block_index, axis=0)]
                if draw_indices is None:
                    points = np.broadcast_to(points[:, :, None], (*points.shape[:2], *draws.shape[:2]))
                else:
                    points = points[:, :, draw_indices]
                block.fill_draws(draws[:, :, columns], missing[:, columns], points)
        return draws


@cache
def get_deviates() -> np.ndarray:
    """Return the uniform and the standard normal deviate that represent each stratum, of shape (2, stratum)."""
    uniforms = (np.arange(DRAW_COUNT) + STRATUM_OFFSET) / DRAW_COUNT
    return np.array([uniforms, compute_normal_scores(uniforms)])


def fit_conditional_sampler(variables: Sequence[Variable], values: np.ndarray) -> ConditionalSampler:
    """Estimate the joint distribution of `variables` from training `values` (row, variable), which may hold NaN."""
    from scipy.stats import qmc

    marginals = [fit_marginal(variable, column) for variable, column in zip(variables, values.T, strict=True)]
    values = values[:: -(-len(values) // MAX_TRAINING_ROWS)]
    block_of_variable = np.cumsum([marginal.score_count for marginal in marginals]) // MAX_BLOCK_SCORES
    blocks = []
    for block_index in np.unique(block_of_variable):
        columns = np.flatnonzero(block_of_variable == block_index)
        blocks.append(_fit_block([marginals[column] for column in columns], values[:, columns]))
    dimension_count = 1 + max((len(block.mean) for block in blocks), default=0)
    points = qmc.Sobol(dimension_count, rng=0).random(DRAW_COUNT)
    return ConditionalSampler(blocks, (points.T * DRAW_COUNT).astype(np.int16))


def select_draws(row_count: int, draw_count: int, generator: np.random.Generator) -> np.ndarray:
    """Return random `draw_indices` for `draw_values`. If `draw_count` is a power of 2, each row's are stratified."""
    return draw_count * generator.integers(DRAW_COUNT // draw_count, size=(row_count, 1)) + np.arange(draw_count)


def _fit_block(marginals: list[Marginal], values: np.ndarray) -> ScoreBlock:
    """Estimate the mean and covariance of the scores by expectation-maximization."""
    scores = _compute_scores(marginals, values, np.isnan(values))
    missing = np.isnan(scores)
    known_counts = np.maximum((~missing).sum(axis=0), 1)
    mean = np.nansum(scores, axis=0) / known_counts
    variance = np.maximum(np.nansum((scores - mean) ** 2, axis=0) / known_counts, MIN_VARIANCE)
    stride = max(1, min((missing.sum(axis=1) ** 2).sum() // MAX_EM_CELLS, len(scores) // MIN_EM_ROWS))
    scores, missing, covariance = scores[::stride], missing[::stride], np.diag(variance)
    block = ScoreBlock(marginals, mean, np.diag(1 / variance))
    prior_row_count = len(mean) / 2  # of independent scores, which regularizes tables with few rows

    for _ in range(MAX_EM_ITERATIONS if missing.any() else 1):
        completed, scatter = scores.copy(), np.diag(prior_row_count * variance)
        for rows, indices in _batch_by_missing_count(missing):
            cells = (indices[:, :, None], indices[:, None, :])
            precision = block.precision[cells]
            completed[rows[:, None], indices] = _compute_conditional_means(block, scores[rows], indices, precision)
            np.add.at(scatter, cells, np.linalg.inv(precision))
        mean = completed.mean(axis=0)
        scatter += (completed - mean).T @ (completed - mean)
        previous, covariance = covariance, scatter / (len(scores) + prior_row_count)
        block = ScoreBlock(marginals, mean, np.linalg.inv(covariance))
        if (np.abs(covariance - previous) < EM_TOLERANCE * np.sqrt(np.outer(variance, variance))).all():
            break
    return block


def _compute_scores(marginals: list[Marginal], values: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Return scores of shape (row, score), which are NaN for the `missing` cells of `values` (row, variable)."""
    return np.hstack(
        [
            np.where(missing[:, [index]], np.nan, marginal.to_scores(values[:, index]))
            for index, marginal in enumerate(marginals)
        ]
    )


def _compute_conditional_means(
    block: ScoreBlock, scores: np.ndarray, indices: np.ndarray, precision: np.ndarray
) -> np.ndarray:
    """Return the means of the scores at `indices` given the others. `precision` is the block's at those indices."""
    gradient = np.take_along_axis(np.nan_to_num(scores - block.mean) @ block.precision, indices, axis=1)
    return block.mean[indices] - np.linalg.solve(precision, gradient[:, :, None])[:, :, 0]


def _batch_by_missing_count(missing: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of rows with equally many `missing` cells, and those cells' columns, of shape (row, count)."""
    counts = missing.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        rows = np.flatnonzero(counts == count)
        for batch in np.array_split(rows, 1 + len(rows) * count**2 // CELLS_PER_BATCH):
            yield batch, np.nonzero(missing[batch])[1].reshape(len(batch), count)
