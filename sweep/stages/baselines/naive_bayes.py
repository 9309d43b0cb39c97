"""Naive Bayes on categories and binned numbers."""

import numpy as np

from sweep.preprocessing.variable_encoders import NumericEncoder
from sweep.stages.baselines.base import Fitter, Predictor, estimate_linear_cost, fit_linear_encoder
from sweep.workflow.splits import Split

BIN_COUNT = 5
SMOOTHING = [10.0, 3.0, 1.0]


def fit_naive_bayes(split: Split, index: int | None) -> Predictor:
    """Fit naive Bayes with numbers binned at their quantiles. The candidates are the SMOOTHING values."""
    from sklearn.naive_bayes import CategoricalNB

    encoder, subset = fit_linear_encoder(split), split.training
    bin_edges = []
    for column_encoder, column in zip(encoder.variable_encoders, encoder.impute(subset.values), strict=True):
        distinct = np.unique(column)
        if isinstance(column_encoder, NumericEncoder) and len(distinct) > BIN_COUNT:
            bin_edges.append(np.unique(np.quantile(column, np.arange(1, BIN_COUNT) / BIN_COUNT)))
        else:
            bin_edges.append(distinct[:-1])

    def assign_bins(values: np.ndarray) -> np.ndarray:
        columns = zip(bin_edges, encoder.impute(values), strict=True)
        return np.array([np.searchsorted(edges, column) for edges, column in columns]).T

    bins, bin_counts = assign_bins(subset.values), [len(edges) + 1 for edges in bin_edges]
    models = [
        CategoricalNB(alpha=alpha, min_categories=bin_counts).fit(bins, subset.outcome, subset.sample_weights)
        for alpha in (SMOOTHING if index is None else [SMOOTHING[index]])
    ]
    return lambda values: np.array([model.predict_proba(assign_bins(values))[:, 1] for model in models])


NAIVE_BAYES = Fitter("naive_bayes", 1, fit_naive_bayes, estimate_linear_cost)
