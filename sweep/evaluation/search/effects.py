"""The validation score against each hyperparameter, and each hyperparameter's importance."""

import numpy as np
import pandas as pd

from sweep.evaluation.search.scores import FoldScores, get_sorted_values, get_varied_hyperparameters

EFFECT_COLUMNS = ["fold", "hyperparameter", "value", "candidates", "best", "median", "lower_quartile", "upper_quartile"]
IMPORTANCE_COLUMNS = ["hyperparameter", "best_value", "worst_value", "score_range", "variance_fraction"]


def compute_effects(scores: FoldScores) -> pd.DataFrame:
    """Return `EFFECT_COLUMNS`: the distribution of mean scores at each value of each varied hyperparameter."""
    tables = []
    for name in get_varied_hyperparameters(scores.grid):
        by_value = _get_balanced_means(scores, name).groupby(scores.grid[name])
        table = pd.DataFrame(
            {
                "candidates": by_value.count(),
                "best": by_value.max() if scores.sign > 0 else by_value.min(),
                "median": by_value.median(),
                "lower_quartile": by_value.quantile(0.25),
                "upper_quartile": by_value.quantile(0.75),
            }
        ).loc[get_sorted_values(scores.grid, name)]
        table = table.assign(fold=scores.label, hyperparameter=name, value=table.index.astype(object))
        tables.append(table[EFFECT_COLUMNS])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=EFFECT_COLUMNS)


def compute_importance(scores: FoldScores, effects: pd.DataFrame) -> pd.DataFrame:
    """Return `IMPORTANCE_COLUMNS` from the `compute_effects` of `scores`, most important first.

    `score_range` is the score lost by fixing a hyperparameter at its worst value while tuning the others.
    `variance_fraction` is its main effect in an analysis of variance over the grid. After pruning, ensemble size is
    varied among the promoted candidates only, so its fraction is NaN.
    """
    records = []
    for name, table in effects.dropna(subset="best").groupby("hyperparameter", sort=False):
        if len(table) < 2:
            continue
        ordered = table.sort_values("best", ascending=scores.sign < 0, kind="stable")
        best, worst = ordered.iloc[0], ordered.iloc[-1]
        fraction = np.nan
        if name != "ensemble" or _has_all_ensemble_sizes(scores):
            fraction = _compute_variance_fraction(_get_balanced_means(scores, str(name)), scores.grid[name])
        records.append((name, best["value"], worst["value"], abs(best["best"] - worst["best"]), fraction))
    table = pd.DataFrame(records, columns=IMPORTANCE_COLUMNS, dtype=object)
    table = table.astype({"score_range": float, "variance_fraction": float})
    return table.sort_values("score_range", ascending=False, kind="stable", ignore_index=True)


def compute_surface(scores: FoldScores) -> pd.DataFrame:
    """Return the best mean score, indexed by architecture with one column per weight decay."""
    by_cell = (scores.sign * _get_balanced_means(scores, "hidden")).groupby(
        [scores.grid["hidden"], scores.grid["weight_decay"]]
    )
    return scores.sign * by_cell.max().unstack().loc[get_sorted_values(scores.grid, "hidden")]


def _has_all_ensemble_sizes(scores: FoldScores) -> bool:
    """Return whether every ensemble size was attempted for equally many candidates, which pruning prevents."""
    is_attempted = scores.is_attempted[scores.screening_folds].all(axis=0)
    return pd.Series(is_attempted).groupby(scores.grid["ensemble"].to_numpy()).sum().nunique() == 1


def _get_balanced_means(scores: FoldScores, hyperparameter: str) -> pd.Series:
    """Return each candidate's mean score, or NaN outside a subgrid in which `hyperparameter` is not confounded.

    A race trains larger ensembles only for promoted candidates. Ensemble sizes are then compared among those, and
    the other hyperparameters at the smallest size.
    """
    grid = scores.grid
    if _has_all_ensemble_sizes(scores):
        return pd.Series(scores.screening_means, grid.index)
    if hyperparameter != "ensemble":
        return pd.Series(scores.screening_means, grid.index).where(grid["ensemble"] == grid["ensemble"].min())
    is_largest = (grid["ensemble"] == grid["ensemble"].max()).to_numpy()
    means = pd.Series(scores.compute_means(scores.find_common_folds(is_largest)), grid.index)
    other_columns = [grid[name] for name in grid.columns if name != "ensemble"]
    return means.where(means.notna().groupby(other_columns).transform("all"))


def _compute_variance_fraction(means: pd.Series, values: pd.Series) -> float:
    means = means.dropna()
    return float(means.groupby(values).transform("mean").var() / means.var()) if means.nunique() > 1 else np.nan
