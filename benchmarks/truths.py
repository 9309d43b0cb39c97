"""Data-generating processes with known risks, for the coverage benchmark and its tests.

Each predictor is a function of a standard normal score, and the scores share one latent factor. The distribution of
the other predictors given any subset is therefore known, and so is the event rate among patients who share that subset.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr, ndtri, softmax

FACTOR_GRID = np.linspace(-4, 4, 161)
CONDITIONAL_DRAW_COUNT = 400


@dataclass(frozen=True)
class Predictor:
    """A normal, log-normal (`skew` > 0) or discrete (`fractions` of the values 0, 1, …) predictor."""

    loading: float = 0.0  # correlation of its score with the latent factor
    skew: float = 0.0  # standard deviation of its logarithm
    fractions: tuple[float, ...] = ()

    @property
    def thresholds(self) -> np.ndarray:
        return ndtri(np.clip(np.cumsum([0, *self.fractions]), 0, 1))

    def draw_values(self, factor: np.ndarray, random: np.random.Generator) -> np.ndarray:
        score = self.loading * factor + np.sqrt(1 - self.loading**2) * random.normal(size=factor.shape)
        if self.fractions:
            return np.searchsorted(self.thresholds[1:-1], score).astype(float)
        return np.exp(self.skew * score) if self.skew else score

    def compute_log_likelihood(self, values: np.ndarray) -> np.ndarray:
        """Return the (row, `FACTOR_GRID`) log likelihood of the latent factor, up to a constant."""
        mean, deviation = self.loading * FACTOR_GRID, np.sqrt(1 - self.loading**2)
        if self.fractions:
            probability = np.diff(ndtr((self.thresholds[:, None] - mean) / deviation), axis=0)
            return np.log(probability[values.astype(int)] + 1e-300)
        score = np.log(values) / self.skew if self.skew else values
        return -0.5 * ((score[:, None] - mean) / deviation) ** 2


@dataclass(frozen=True)
class Truth:
    row_count: int
    cohort_count: int  # simulated by the benchmark
    predictors: dict[str, Predictor]
    intercept: float
    true_terms: dict[str, float]  # the log odds ratio of each `pandas.eval` expression of the predictors
    missing_fractions: dict[str, float] = field(default_factory=dict)

    def compute_log_odds(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """Return the true log odds, in the shape of each of `columns`."""
        log_odds = np.full(next(iter(columns.values())).shape, self.intercept)
        flat = {name: column.ravel() for name, column in columns.items()}
        for term, coefficient in self.true_terms.items():
            log_odds += coefficient * np.reshape(pd.eval(term, resolvers=[flat]), log_odds.shape)
        return log_odds

    def draw_predictors(self, row_count: int, random: np.random.Generator) -> pd.DataFrame:
        factor = random.normal(size=row_count)
        return pd.DataFrame({name: item.draw_values(factor, random) for name, item in self.predictors.items()})

    def compute_risks(self, predictors: pd.DataFrame) -> np.ndarray:
        return expit(self.compute_log_odds({name: column.to_numpy() for name, column in predictors.items()}))

    def mask_values(self, predictors: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
        """Return a copy with `missing_fractions` of the values missing completely at random."""
        masked = predictors.copy()
        for name, fraction in self.missing_fractions.items():
            masked[name] = masked[name].mask(random.random(len(masked)) < fraction)
        return masked

    def format_table(self, predictors: pd.DataFrame) -> pd.DataFrame:
        """Return `predictors` as a user's table, in which level 3 of a categorical predictor is "level 03"."""
        names = [name for name in predictors if len(self.predictors[name].fractions) > 2]
        return predictors.assign(
            **{name: predictors[name].map("level {:02.0f}".format, na_action="ignore") for name in names}
        )

    def draw_cohort(self, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the complete predictors, and the training table with missing values and the outcome `event`."""
        random = np.random.default_rng([seed, self.row_count, len(self.predictors)])
        predictors = self.draw_predictors(self.row_count, random)
        event = (random.random(self.row_count) < self.compute_risks(predictors)).astype(int)
        return predictors, self.format_table(self.mask_values(predictors, random)).assign(event=event)

    def compute_conditional_risks(self, entered: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
        """Return the event rate among patients who share each row's values. Absent columns and NaN are unknown."""
        entered = entered.reindex(columns=list(self.predictors))
        log_density = np.tile(-0.5 * FACTOR_GRID**2, (len(entered), 1))
        for name, predictor in self.predictors.items():
            known = entered[name].notna().to_numpy()
            log_density[known] += predictor.compute_log_likelihood(entered[name].to_numpy()[known])
        quantiles = (np.arange(CONDITIONAL_DRAW_COUNT) + 0.5) / CONDITIONAL_DRAW_COUNT
        factor = FACTOR_GRID[[np.searchsorted(row, quantiles) for row in softmax(log_density, axis=1).cumsum(axis=1)]]
        columns = {}
        for name, predictor in self.predictors.items():
            values = entered[[name]].to_numpy()
            columns[name] = np.where(np.isnan(values), predictor.draw_values(factor, random), values)
        return expit(self.compute_log_odds(columns)).mean(axis=1)


def make_numbers(count: int, loading: float, prefix: str = "x", skew: float = 0.0) -> dict[str, Predictor]:
    return {f"{prefix}{index}": Predictor(loading, skew) for index in range(count)}


def make_indicators(prevalences: list[float], loading: float = 0.0) -> dict[str, Predictor]:
    return {f"b{index}": Predictor(loading, fractions=(1 - value, value)) for index, value in enumerate(prevalences)}


def make_category(level_count: int, smallest_ratio: float, loading: float = 0.0) -> Predictor:
    sizes = np.geomspace(1, smallest_ratio, level_count)
    return Predictor(loading, fractions=tuple(sizes / sizes.sum()))


# The interval method was designed on these.
DEVELOPMENT_TRUTHS = {
    "small, correlated": Truth(
        300, 40, make_numbers(8, 0.6) | make_indicators([0.5, 0.3, 0.2, 0.1, 0.4], 0.4), -1.3,
        {"x0": 0.8, "x1": -0.6, "x2": 0.4, "x3": 0.25, "x4": 0.15, "b0": 0.7, "b1": 0.4, "b2": -0.5},
    ),
    "product": Truth(
        600, 30, make_numbers(6, 0.3) | make_indicators([0.4, 0.25]), -1.4,
        {"x0": 0.7, "x1": 0.5, "x0 * x1": 0.6, "x2": -0.3, "b0": 0.6},
    ),
    "rare factor": Truth(
        2000, 30, make_numbers(6, 0.3) | make_indicators([0.02, 0.3, 0.5, 0.05]), -2.9,
        {"x0": 0.7, "x1": -0.4, "x2": 0.2, "b0": np.log(8), "b1": 0.5},
    ),
    "categories, missing": Truth(
        1000, 20, make_numbers(3, 0.6) | make_numbers(2, 0.5, "s", 0.8) | {"c0": make_category(6, 0.03, 0.4),
        "c1": make_category(4, 0.4)}, -2.0,
        {"x0": 0.8, "log(s0)": 0.6, "x1": 0.2, "c0 == 1": 0.5, "c0 == 2": -0.5, "c0 == 4": 1.2},
        {"x0": 0.2, "s0": 0.15, "c0": 0.1},
    ),
    "joint threshold": Truth(
        5000, 10, make_numbers(5, 0.4) | make_numbers(2, 0.3, "s", 0.6) | make_indicators([0.3, 0.1]), -2.6,
        {"x0 > 0.7": 1.0, "(x1 > 0) & (x2 > 0.3)": 0.7, "x3 ** 2": 0.2, "s0": 0.35, "b0": 0.4},
    ),
}  # fmt: skip

# These were first run once the method was fixed.
EVALUATION_TRUTHS = {
    "noise": Truth(200, 100, make_numbers(8, 0.3) | make_indicators([0.5, 0.3, 0.2, 0.1]), -0.85, {}),
    "skewed, threshold": Truth(
        1500, 25, make_numbers(4, 0.5) | make_numbers(4, 0.6, "s", 0.9) | make_indicators([0.35, 0.15], 0.3), -2.2,
        {"s0 > 2": 1.1, "log(s1)": 0.5, "s2": 0.15, "x0": -0.5, "b0": 0.5},
    ),
    "collinear, missing": Truth(
        500, 40, make_numbers(4, 0.85) | make_numbers(2, 0.4, "s", 0.5) | make_indicators([0.4, 0.2], 0.5), -1.2,
        {"x0": 1.0, "x1": -0.4, "log(s0)": 0.8, "b0": 0.6},
        {"x0": 0.25, "x1": 0.1, "s0": 0.2, "b0": 0.1},
    ),
    "categories, interaction, rare": Truth(
        3000, 20, make_numbers(4, 0.4) | make_indicators([0.015, 0.45, 0.2]) | {"c0": make_category(4, 0.3, 0.3),
        "c1": make_category(15, 0.03)}, -2.4,
        {"x0": 0.4, "x0 * b1": 0.6, "b1": 0.3, "x1": 0.5, "b0": np.log(6), "c0 == 1": 0.4, "c0 == 3": 0.9,
         "c1 == 2": -0.6, "c1 == 7": 0.8},
    ),
    "large": Truth(
        18_000, 5, make_numbers(6, 0.35) | make_numbers(2, 0.35, "s", 0.4)
        | make_indicators(np.geomspace(0.02, 0.5, 22).tolist(), 0.2), -4.0,
        {"x0": 0.55, "log(s0)": 1.0, "x1": -0.35, "x2 ** 2": 0.2, "x3 * x4": -0.3, "b1": 0.9, "b4": 0.6, "b8": 0.5,
         "b11": -0.4, "b14": 0.3, "b17": 0.25, "b20": 0.15},
    ),
}  # fmt: skip
