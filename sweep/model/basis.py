"""The features of the logistic model that gives intervals: splines, indicators, and products of pairs of them."""

from functools import cached_property

import numpy as np

from sweep.records import record, stored


@record
class SplineTerm:
    """Piecewise linear features of a numeric variable, extrapolated linearly.

    Attributes:
        knots: Increasing values of the variable.
        table: The features at each knot, of shape (knot, feature).
    """

    knots: list[float] = stored("knots")
    table: list[list[float]] = stored("table")

    @property
    def feature_count(self) -> int:
        return len(self.table[0])

    def combine_features(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the features of `values`, multiplied by `weights` (feature, output) if given."""
        knots, table = np.asarray(self.knots), np.asarray(self.table)
        table = table if weights is None else table @ weights
        segment = np.searchsorted(knots[1:-1], values)
        fraction = (values - knots[segment]) / np.diff(knots)[segment]
        return table[segment] + fraction[:, None] * np.diff(table, axis=0)[segment]


@record
class IndicatorTerm:
    """Centered indicators of the values of a categorical or binary variable.

    Attributes:
        values: The increasing values that have an indicator.
        fractions: The mean of each indicator in the training rows.
    """

    values: list[float] = stored("values")
    fractions: list[float] = stored("fractions")

    @property
    def feature_count(self) -> int:
        return len(self.values)

    def combine_features(self, values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        """Return the features of `values`, multiplied by `weights` (feature, output) if given."""
        if weights is None:
            return (values[:, None] == self.values) - np.asarray(self.fractions)
        index = np.where(np.isin(values, self.values), np.searchsorted(self.values, values), len(self.values))
        return np.pad(weights, ((0, 1), (0, 0)))[index] - self.fractions @ weights


type Term = SplineTerm | IndicatorTerm


@record
class Basis:
    """The features are a constant, each variable's term, and the products, in that order.

    Attributes:
        terms: One for each variable.
        pairs: The indices of the two features of each product.
    """

    terms: list[Term] = stored("terms")
    pairs: list[tuple[int, int]] = stored("pairs")

    @cached_property
    def offsets(self) -> np.ndarray:
        """The index of each term's first feature, and then that of the first product."""
        return np.cumsum([1, *(term.feature_count for term in self.terms)])

    @cached_property
    def pair_indices(self) -> np.ndarray:
        """`pairs` with shape (2, product)."""
        return np.array(self.pairs, int).reshape(-1, 2).T

    @property
    def feature_count(self) -> int:
        return int(self.offsets[-1]) + len(self.pairs)

    def get_span(self, variable: int) -> slice:
        """Return the indices of the features in the term of `variable`."""
        return slice(self.offsets[variable], self.offsets[variable + 1])

    def compute_features(self, values: np.ndarray) -> np.ndarray:
        """Return features of shape (row, feature) from complete `values` of shape (row, variable)."""
        features = np.ones((self.feature_count, len(values)))
        for variable, term in enumerate(self.terms):
            features[self.get_span(variable)] = term.combine_features(values[:, variable]).T
        left, right = self.pair_indices
        np.multiply(features[left], features[right], out=features[self.offsets[-1] :])
        return features.T

    def compute_log_odds(self, values: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return `compute_features(values) @ coefficients`, without computing each feature."""
        factors, factor_indices = np.unique(self.pair_indices, return_inverse=True)
        log_odds = np.full(len(values), coefficients[0], float)
        factor_values = np.empty((len(factors), len(values)))
        for variable, term in enumerate(self.terms):
            span = self.get_span(variable)
            is_in_term = (span.start <= factors) & (factors < span.stop)
            selectors = np.arange(span.start, span.stop)[:, None] == factors[is_in_term]
            outputs = term.combine_features(values[:, variable], np.column_stack([coefficients[span], selectors]))
            log_odds += outputs[:, 0]
            factor_values[is_in_term] = outputs[:, 1:].T
        product_matrix = np.zeros((len(factors), len(factors)))
        product_matrix[tuple(factor_indices)] = coefficients[self.offsets[-1] :]
        return log_odds + np.einsum("fr,fr->r", factor_values, product_matrix @ factor_values)

    def select_variables(self, variables: list[int]) -> tuple[Basis, np.ndarray]:
        """Return the basis of `variables` alone, and the index of each of its features in this basis."""
        indices = [0, *(index for variable in variables for index in range(*self.offsets[variable : variable + 2]))]
        new_index = {index: position for position, index in enumerate(indices)}
        pairs = []
        for product, (left, right) in enumerate(self.pairs):
            if left in new_index and right in new_index:
                pairs.append((new_index[left], new_index[right]))
                indices.append(int(self.offsets[-1]) + product)
        return Basis([self.terms[variable] for variable in variables], pairs), np.array(indices)
