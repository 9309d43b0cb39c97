"""Intervals on odds ratios, and which of them are significant given the number of candidates."""

from collections.abc import Sequence

import numpy as np

from sweep.model.basis import Basis
from sweep.model.posterior import get_critical_value
from sweep.stages.contrasts import Contrast


def compute_contrast_matrix(basis: Basis, values: np.ndarray, contrasts: Sequence[Contrast]) -> np.ndarray:
    """Return each contrast's mean change in the features of complete `values`, of shape (contrast, feature)."""
    features = basis.compute_features(values)
    feature_means, (left, right) = features.mean(axis=0), basis.pair_indices
    matrix = np.zeros((len(contrasts), basis.feature_count))
    for row, contrast in zip(matrix, contrasts, strict=True):
        term, span = basis.terms[contrast.position], basis.get_span(contrast.position)
        if contrast.start is None:
            changes = term.combine_features(values[:, contrast.position] + contrast.end) - features[:, span]
        else:
            changes = np.diff(term.combine_features(np.array([contrast.start, contrast.end])), axis=0)
        row[span] = changes.mean(axis=0)
        for own, partner in ((left, right), (right, left)):
            products = np.flatnonzero((span.start <= own) & (own < span.stop))
            partners = features[:, partner[products]] if contrast.start is None else feature_means[partner[products]]
            row[basis.offsets[-1] + products] += (changes[:, own[products] - span.start] * partners).mean(axis=0)
    return matrix


def compute_effect_bounds(
    mean: np.ndarray, standard_error: np.ndarray, level: float, candidate_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the bounds at `level` of the selected log odds ratios, out of `candidate_count` before selection.

    A ratio is significant by the Benjamini-Hochberg procedure over all candidates. If any other interval would exclude
    zero, its nearer bound is taken at the procedure's adjusted level, which makes it include zero.
    """
    candidate_count = max(candidate_count, len(mean), 1)
    z_scores = np.abs(mean) / np.maximum(standard_error, 1e-12)
    ranks = np.arange(1, len(mean) + 1)
    thresholds = np.array([get_critical_value(1 - (1 - level) * rank / candidate_count) for rank in ranks])
    significant_count = ranks[np.sort(z_scores)[::-1] > thresholds].max(initial=0)
    adjusted_value = get_critical_value(1 - (1 - level) * min(significant_count + 1, candidate_count) / candidate_count)
    is_significant = z_scores > adjusted_value

    critical_value = get_critical_value(level)
    inner_value = np.where(is_significant | (z_scores < critical_value), critical_value, adjusted_value)
    lower = mean - standard_error * np.where(mean > 0, inner_value, critical_value)
    upper = mean + standard_error * np.where(mean > 0, critical_value, inner_value)
    return lower, upper
