"""Fit the posterior on all candidate variables, and reduce it to the selected ones."""

import numpy as np

from sweep.model.basis import IndicatorTerm
from sweep.model.posterior import RiskPosterior
from sweep.networks.ensembles import to_log_odds
from sweep.networks.forward import sigmoid
from sweep.preprocessing.conditional import fit_conditional_sampler
from sweep.stages.clustering import estimate_intraclass_correlation
from sweep.stages.posterior.design import INDICATOR, INTERCEPT_VARIANCE, LINEAR, ROUGH, TENSOR
from sweep.stages.posterior.features import TrainingFeatures, TrainingRows
from sweep.stages.posterior.laplace import Gaussian, Likelihood, adapt_variances, fit_laplace

RARE_FRACTION = 0.05
WEAK_LINEAR_VARIANCE, WEAK_INDICATOR_VARIANCE = 1.0, 6.25
EVENTS_PER_WEAK_PRIOR = 2  # with fewer events the weak priors tighten, since the mode would overfit
NONLINEAR_VARIANCE_FACTOR = 4.0  # for odds ratios, which shrinkage of the nonlinear terms would bias
UNRESOLVED_FRACTION = 0.3  # of the variance of the irregular terms: a step is sharper than any of them


class PosteriorFit:
    """The posterior of a flexible logistic model of `rows`, whose features are `training`."""

    def __init__(self, rows: TrainingRows, training: TrainingFeatures) -> None:
        self._rows, self._training, design = rows, training, training.design
        self._selected_basis, self._selected_features = design.basis.select_variables(rows.selected_terms)
        self._is_main_effect = design.mask_features(LINEAR, INDICATOR)
        self._is_selected_main_effect = np.zeros_like(self._is_main_effect)
        self._is_selected_main_effect[self._selected_features] = self._is_main_effect[self._selected_features]

        # The likelihood is tempered by the mean design effect, so that the priors are learnt from as much
        # information as the rows hold.
        self._excess_covariance, self._design_effect = self._estimate_excess_score_covariance()
        self._likelihood = Likelihood(training.features, rows.outcome, rows.sample_weights / self._design_effect)

        variances = np.full(design.basis.feature_count, INTERCEPT_VARIANCE)
        for family, span in design.groups:
            variances[span] = np.sqrt(family.min_variance * family.max_variance)
        start = np.zeros(len(variances))
        start[0] = to_log_odds(np.average(rows.outcome, weights=rows.sample_weights))
        self._variances, self._mode = adapt_variances(self._likelihood, design.groups, variances, start)

    def fit_effects(self) -> Gaussian:
        """Return the posterior with weak priors on the selected variables' main effects, for their odds ratios."""
        variances = np.where(self._is_main_effect, 1, NONLINEAR_VARIANCE_FACTOR) * self._variances
        return self._fit_with_weak_priors(variances, self._is_selected_main_effect)

    def fit_risks(self) -> RiskPosterior:
        """Return the posterior of the log odds given the selected variables. Their rare indicators get weak priors."""
        design, retained = self._training.design, self._selected_features
        is_rare = np.zeros(design.basis.feature_count, bool)
        for variable in self._rows.selected_terms:
            if isinstance(term := design.basis.terms[variable], IndicatorTerm):
                is_rare[design.basis.get_span(variable)] = np.array(term.fractions) < RARE_FRACTION
        mean, covariance = self._fit_with_weak_priors(self._variances, is_rare)
        row_count = len(self._rows.outcome)
        gram = self._likelihood.compute_gram(np.full(row_count, 1 / row_count))
        irregular = mean * design.mask_features(ROUGH, TENSOR)
        residual_variance = UNRESOLVED_FRACTION * irregular @ gram @ irregular + self._estimate_lack_of_fit(gram)

        # The other features are replaced by their ridge regression on the selected main effects, plus a residual.
        omitted = np.setdiff1d(np.arange(len(mean)), retained)
        regressors = np.flatnonzero(self._is_selected_main_effect)
        penalty = np.diag(np.diag(gram)[regressors] * len(regressors) / row_count + 1e-9)
        cross = gram[np.ix_(regressors, omitted)]
        regression = np.linalg.solve(gram[np.ix_(regressors, regressors)] + penalty, cross)
        second_moment = covariance[np.ix_(omitted, omitted)] + np.outer(mean[omitted], mean[omitted])
        residual_variance += np.sum((gram[np.ix_(omitted, omitted)] - cross.T @ regression) * second_moment)
        mean[regressors] += regression @ mean[omitted]
        covariance[regressors] += regression @ covariance[omitted]
        covariance[:, regressors] += covariance[:, omitted] @ regression.T
        selected = slice(self._rows.selected_count)
        return RiskPosterior(
            fit_conditional_sampler(self._rows.variables[selected], self._rows.values[:, selected]),
            self._selected_basis,
            self._rows.flagged_variables,
            mean[retained],
            covariance[np.ix_(retained, retained)].astype(np.float32),
            float(residual_variance),
        )

    def _estimate_excess_score_covariance(self) -> tuple[np.ndarray | None, float]:
        """Return what sample weights and groups add to the covariance of the score, and the mean design effect."""
        rows, features, weights = self._rows, self._training.features, self._rows.sample_weights
        if rows.groups is None and (weights == 1).all():
            return None, 1.0
        from scipy.sparse import csr_array

        likelihood, risks = Likelihood(features, rows.outcome, weights), sigmoid(self._training.model_log_odds)
        residuals, variances = rows.outcome - risks, risks * (1 - risks)
        excess = likelihood.compute_gram(weights * np.maximum(weights - 1, 0) * residuals**2)
        if rows.groups is not None:
            deviations = weights * np.sqrt(variances)
            group_sums = csr_array((deviations, (rows.groups, np.arange(len(weights))))) @ features
            between_rows = group_sums.T @ group_sums - likelihood.compute_gram(deviations**2)
            excess += estimate_intraclass_correlation(weights * residuals, rows.groups) * between_rows
        indices = [0, *np.flatnonzero(self._is_selected_main_effect)]
        information = (weights * variances) @ features[:, indices] ** 2
        return excess, 1 + max(float(np.mean(np.diag(excess)[indices] / (information + 1e-9))), 0)

    def _fit_with_weak_priors(self, variances: np.ndarray, mask: np.ndarray) -> Gaussian:
        """Return the posterior in which the prior `variances` of the main effects in `mask` are at least weak."""
        likelihood, is_indicator = self._likelihood, self._training.design.mask_features(INDICATOR)
        event_weight = likelihood.sample_weights @ likelihood.outcome
        minority_weight = min(event_weight, likelihood.sample_weights.sum() - event_weight)
        scale = min(1, minority_weight / (EVENTS_PER_WEAK_PRIOR * max(mask.sum(), 1)))
        weak_variances = np.where(is_indicator, max(scale * WEAK_INDICATOR_VARIANCE, 1), scale * WEAK_LINEAR_VARIANCE)
        mean, covariance = fit_laplace(likelihood, np.maximum(variances, mask * weak_variances), self._mode)
        if self._excess_covariance is not None:
            # The sandwich estimator: the tempered score's covariance replaces its information.
            information = likelihood.compute_derivatives(mean)[1]
            score_covariance = (information + self._excess_covariance / self._design_effect) / self._design_effect
            covariance = covariance + covariance @ (score_covariance - information) @ covariance
        return Gaussian(mean, covariance)

    def _estimate_lack_of_fit(self, gram: np.ndarray) -> float:
        """Return the variance of the final model's log odds around their regression on the selected features."""
        features, log_odds, retained = self._training.features, self._training.model_log_odds, self._selected_features
        cross = (log_odds.astype(np.float32) @ features)[retained] / len(log_odds)
        coefficients = np.zeros(features.shape[1])
        coefficients[retained] = np.linalg.solve(gram[np.ix_(retained, retained)] + 1e-4 * np.eye(len(retained)), cross)
        risks = sigmoid(log_odds)
        residuals = log_odds - self._likelihood.compute_log_odds(coefficients)
        return float(np.average(residuals**2, weights=risks * (1 - risks)))
