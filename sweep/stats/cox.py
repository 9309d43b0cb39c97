"""Cox's proportional hazards model, with Breslow's handling of ties and a ridge penalty.

statsmodels' PHReg loops over event times in Python, which is too slow for every split of a registry.
"""

import numpy as np

from sweep.stats._inputs import BoolArray, FloatArray

_MAX_NEWTON_STEPS = 30
_MAX_STEP_HALVINGS = 20
_TOLERANCE = 1e-7


class PartialLikelihood:
    """The partial likelihood of `time` and `has_event`, both of shape (row,).

    A row is at risk at every event time up to its own. Where `exits_first` is true, it leaves the risk set just
    before the events at its own time.
    """

    def __init__(self, time: FloatArray, has_event: BoolArray, exits_first: BoolArray) -> None:
        self._has_event = has_event
        self.event_times, self._event_counts = np.unique(time[has_event], return_counts=True)
        # The number of event times at which each row is at risk
        self._exposure_counts = np.where(
            exits_first, np.searchsorted(self.event_times, time), np.searchsorted(self.event_times, time, side="right")
        )
        self._order = np.argsort(-self._exposure_counts, kind="stable")
        at_risk_counts = len(time) - np.cumsum(np.bincount(self._exposure_counts, minlength=len(self.event_times)))
        self._last_at_risk = at_risk_counts[: len(self.event_times)] - 1

    def compute_baseline_hazard(self, relative_hazard: FloatArray) -> FloatArray:
        """Return Breslow's hazard at each of `event_times`, given each row's `relative_hazard`."""
        return self._event_counts / self._sum_risk_sets(relative_hazard)

    def compute_score_statistics(self, design: FloatArray) -> FloatArray:
        """Return each column's own score test of no effect, a chi-square with one degree of freedom."""
        expected_counts, means = self._compute_moments(design, np.ones(len(design)))
        variances = expected_counts @ design**2 - self._event_counts @ means**2
        return ((self._has_event - expected_counts) @ design) ** 2 / np.maximum(variances, _TOLERANCE)

    def compute_derivatives(self, design: FloatArray, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the score, shape (column,), and the information matrix for `design`, shape (row, column)."""
        expected_counts, means = self._compute_moments(design, np.exp(design @ coefficients))
        information = (design.T * expected_counts) @ design - (means.T * self._event_counts) @ means
        return (self._has_event - expected_counts) @ design, information

    def fit_coefficients(self, design: FloatArray, penalty: float) -> FloatArray:
        """Maximize the log likelihood minus `penalty` / 2 times the squared coefficients, by Newton's method."""

        def compute_objective(coefficients: FloatArray) -> float:
            log_hazard = design @ coefficients
            log_totals = np.log(self._sum_risk_sets(np.exp(log_hazard)))
            log_likelihood = log_hazard[self._has_event].sum() - self._event_counts @ log_totals
            return float(log_likelihood - penalty / 2 * coefficients @ coefficients)

        coefficients = np.zeros(design.shape[1])
        for _ in range(_MAX_NEWTON_STEPS):
            score, information = self.compute_derivatives(design, coefficients)
            step = np.linalg.solve(information + penalty * np.eye(len(score)), score - penalty * coefficients)
            if np.abs(step).max() < _TOLERANCE:
                break
            objective = compute_objective(coefficients)
            for _ in range(_MAX_STEP_HALVINGS):
                if compute_objective(coefficients + step) >= objective - _TOLERANCE:
                    break
                step /= 2
            coefficients += step
        return coefficients

    def _sum_risk_sets(self, values: FloatArray) -> FloatArray:
        return np.cumsum(values[self._order], axis=0)[self._last_at_risk]

    def _compute_moments(self, design: FloatArray, relative_hazard: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return each row's expected event count, and the mean of `design` in each risk set."""
        totals = self._sum_risk_sets(relative_hazard)
        cumulative_hazard = np.append(0, np.cumsum(self._event_counts / totals))
        means = self._sum_risk_sets(design * relative_hazard[:, None]) / totals[:, None]
        return relative_hazard * cumulative_hazard[self._exposure_counts], means
