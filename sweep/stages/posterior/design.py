"""Choose the features of the posterior's logistic model and the prior family of each."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from sweep.model.basis import Basis, IndicatorTerm, SplineTerm, Term
from sweep.networks.forward import sigmoid
from sweep.preprocessing.marginals import DiscreteMarginal, Marginal, NumericMarginal
from sweep.stages.posterior.laplace import Family, Group, Likelihood, fit_laplace

# Variances are of log odds ratios: per standard deviation for a numeric score, per unit for an indicator.
# The values were chosen on the development truths of `benchmarks/truths.py`.
LINEAR = Family("linear", min_variance=0.02, max_variance=2.0, sparsity=0.0)
INDICATOR = Family("indicator", min_variance=0.04, max_variance=6.25, sparsity=0.3)
SMOOTH = Family("smooth", min_variance=1e-4, max_variance=0.5, sparsity=0.4)
ROUGH = Family("rough", min_variance=1e-4, max_variance=0.5, sparsity=0.5)
PRODUCT = Family("product", min_variance=1e-5, max_variance=0.5, sparsity=0.6)
TENSOR = Family("tensor", min_variance=1e-3, max_variance=0.5, sparsity=0.0)
INTERCEPT_VARIANCE = 100.0

SMOOTH_FEATURE_COUNT = 3
MAX_NONLINEAR_TERMS = 30
MAX_FACTORS = 100  # features whose products are considered
MAX_FACTORS_PER_VARIABLE = 4
MAX_PRODUCTS = 200
PRODUCT_SCREENING_Z = 3.0
MAX_TENSORS = 6


class Design(NamedTuple):
    """A basis, and the groups of its features that share a prior variance."""

    basis: Basis
    groups: list[Group]

    def mask_features(self, *families: Family) -> np.ndarray:
        """Return a mask, of shape (feature,), of the features that belong to `families`."""
        mask = np.zeros(self.basis.feature_count, bool)
        for group in self.groups:
            mask[group.span] = group.family in families
        return mask


def count_segments(minority_count: float) -> int:
    """Return the number of segments of a spline when the rarer outcome has `minority_count` rows."""
    return int(np.clip(np.sqrt(minority_count), 6, 24))


def make_design(
    marginals: Sequence[Marginal], values: np.ndarray, outcome: np.ndarray, sample_weights: np.ndarray
) -> Design:
    """Return the design for complete training `values` (row, variable), whose distributions are `marginals`."""
    minority_count = min(sample_weights @ outcome, sample_weights @ (1 - outcome))
    segment_count = count_segments(minority_count)
    terms = [_make_term(*pair, segment_count) for pair in zip(marginals, values.T, strict=True)]

    centered = sample_weights * (outcome - np.average(outcome, weights=sample_weights))
    strengths = np.array([_score_association(*pair, centered) for pair in zip(terms, values.T, strict=True)])
    ranking = np.argsort(-strengths, kind="stable").tolist()
    for variable in [variable for variable in ranking if isinstance(terms[variable], SplineTerm)][MAX_NONLINEAR_TERMS:]:
        spline = terms[variable]
        assert isinstance(spline, SplineTerm)
        terms[variable] = SplineTerm(spline.knots, [features[:1] for features in spline.table])

    additive = Basis(terms, [])
    pairs, significant_count = _select_pairs(additive, ranking, values, outcome, sample_weights)
    tensors = [_make_tensor(additive, *pair) for pair in pairs[: min(significant_count, MAX_TENSORS)]]
    products = [(PRODUCT, [pair]) for pair in pairs] + [(TENSOR, tensor) for tensor in tensors if tensor]
    basis = Basis(terms, [pair for _, group_pairs in products for pair in group_pairs])
    groups, start = _make_term_groups(basis), additive.feature_count
    for family, group_pairs in products:
        groups.append(Group(family, slice(start, start := start + len(group_pairs))))
    return Design(basis, groups)


def _make_term(marginal: Marginal, column: np.ndarray, segment_count: int) -> Term:
    if isinstance(marginal, DiscreteMarginal):
        levels = list(zip(marginal.values, marginal.fractions, strict=True))
        levels = sorted(levels if len(levels) > 2 else levels[1:])  # a binary variable needs one indicator
        return IndicatorTerm([value for value, _ in levels], [fraction for _, fraction in levels])
    return _make_spline(marginal, column, segment_count)


def _make_spline(marginal: NumericMarginal, column: np.ndarray, segment_count: int) -> SplineTerm:
    """The features are a linear score, three smooth departures from it, and the increments of a random walk."""
    uniform = np.linspace(0, 1, segment_count + 1)
    probabilities = uniform / 2 + (1 - np.cos(np.pi * uniform)) / 4  # denser in the tails
    quantiles = np.quantile(column, np.clip([0.01, *probabilities, 0.99], 0, 1), method="inverted_cdf")
    knots = np.unique([marginal.knots[0], *quantiles, marginal.knots[-1]])
    midpoints = knots[:-1] / 2 + knots[1:] / 2
    fractions = np.bincount(np.searchsorted(midpoints, column), minlength=len(knots)) + 0.5
    fractions /= fractions.sum()

    def standardize(feature: np.ndarray) -> np.ndarray:
        feature = (feature - fractions @ feature) / np.ptp(feature)
        return feature / np.sqrt(fractions @ feature**2)

    raw, normal = standardize(knots), standardize(np.interp(knots, marginal.knots, marginal.scores))
    linear = standardize(raw + normal)
    ramps = np.tri(len(knots), len(knots) - 1, -1) * np.sqrt(np.diff(normal))
    departures = np.column_stack([2 * (raw - normal), linear**2 / 2, np.tanh(2 * normal), ramps])
    departures -= fractions @ departures
    departures -= np.outer(linear, (fractions * linear) @ departures)
    return SplineTerm(knots.tolist(), np.column_stack([linear, departures]).tolist())


def _list_factors(term: Term) -> list[int]:
    """Return the features of `term` that may enter a product: its linear score or its most frequent indicators."""
    if isinstance(term, SplineTerm):
        return [0]
    return np.argsort(-np.array(term.fractions), kind="stable")[:MAX_FACTORS_PER_VARIABLE].tolist()


def _score_association(term: Term, column: np.ndarray, centered_outcome: np.ndarray) -> float:
    """Return the largest univariable score statistic of the term's factors and, for a spline, its smooth features."""
    indices = list(range(1 + SMOOTH_FEATURE_COUNT)) if isinstance(term, SplineTerm) else _list_factors(term)
    features = term.combine_features(column, (np.arange(term.feature_count)[:, None] == indices).astype(float))
    return float(np.max((centered_outcome @ features) ** 2 / ((features**2).sum(axis=0) + 1), initial=0))


def _select_pairs(
    basis: Basis, ranking: list[int], values: np.ndarray, outcome: np.ndarray, sample_weights: np.ndarray
) -> tuple[list[tuple[int, int]], int]:
    """Return the products to include, and how many come first for their large score statistic.

    The others are the products of the strongest main effects.
    """
    factors = [(variable, index) for variable in ranking for index in _list_factors(basis.terms[variable])]
    factors = factors[:MAX_FACTORS]
    features = np.ones((len(values), 1 + len(factors)))
    for position, (variable, index) in enumerate(factors, 1):
        term = basis.terms[variable]
        features[:, [position]] = term.combine_features(values[:, variable], np.eye(term.feature_count, 1, -index))
    variances = np.array([INTERCEPT_VARIANCE, *np.ones(len(factors))])
    mean, _ = fit_laplace(Likelihood(features, outcome, sample_weights), variances, np.zeros(len(variances)))
    risks, features = sigmoid(features @ mean), features[:, 1:]

    scores = (features.T * (sample_weights * (outcome - risks))) @ features
    information = (features.T**2 * (sample_weights * risks * (1 - risks))) @ features**2
    z_scores = np.abs(scores) / np.sqrt(information + 1)
    z_scores[z_scores < PRODUCT_SCREENING_Z] = 0
    effects = (np.abs(mean[1:]) + 0.1) * features.std(axis=0)
    variables = np.array([variable for variable, _ in factors])
    left, right = np.nonzero(variables[:, None] < variables)
    order = np.lexsort((-effects[left] * effects[right], -z_scores[left, right]))[:MAX_PRODUCTS]
    indices = [int(basis.offsets[variable]) + index for variable, index in factors]
    pairs = [(indices[first], indices[second]) for first, second in zip(left[order], right[order], strict=True)]
    return pairs, int(np.count_nonzero(z_scores[left, right]))


def _make_tensor(basis: Basis, left: int, right: int) -> list[tuple[int, int]]:
    """Return the products of smooth features that let the interaction of `left` and `right` be other than bilinear."""

    def list_smooth_features(index: int) -> range:
        term = basis.terms[np.searchsorted(basis.offsets, index, side="right") - 1]
        count = min(1 + SMOOTH_FEATURE_COUNT, term.feature_count) if isinstance(term, SplineTerm) else 1
        return range(index, index + count)

    return list(product(list_smooth_features(left), list_smooth_features(right)))[1:]


def _make_term_groups(basis: Basis) -> list[Group]:
    groups = []
    for variable, term in enumerate(basis.terms):
        start, stop = basis.offsets[variable : variable + 2]
        if isinstance(term, SplineTerm):
            rough_start = min(start + 1 + SMOOTH_FEATURE_COUNT, stop)
            groups.append(Group(LINEAR, slice(start, start + 1)))
            groups.append(Group(SMOOTH, slice(start + 1, rough_start)))
            groups.append(Group(ROUGH, slice(rough_start, stop)))
        else:
            groups.append(Group(INDICATOR, slice(start, stop)))
    return [group for group in groups if group.span.stop > group.span.start]
