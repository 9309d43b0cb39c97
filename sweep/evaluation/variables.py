"""The variable ranking and the elimination curves."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from sweep.evaluation.conclusions import get_forced_variables
from sweep.results.reader import ResultsFile

Z_95 = 1.96
RETRAINING_METHODS = ("backward", "drop_one")


@dataclass(frozen=True)
class VariableMetrics:
    """The outcome of variable selection.

    Attributes:
        ranking: `ResultsFile.ranking`, with `forced`: whether the variable is in `variables.keep`.
        selected_count: The number of variables in the final model.
        elimination: `ResultsFile.elimination`.
        final_curve: The final model's rows of `elimination`, with the 95% confidence bounds `low` and `high`.
        method: `variables.method`.
        importance: `variable`, and the `mean`, `min` and `max` over the outer folds and the `final` model's value of
            the method's importance measure, most important first. Empty if the run did not store it.
    """

    ranking: pd.DataFrame
    selected_count: int
    elimination: pd.DataFrame
    final_curve: pd.DataFrame
    method: str
    importance: pd.DataFrame


def evaluate_variables(results: ResultsFile) -> VariableMetrics | None:
    """Return the variable metrics of a run, or None if `variables.method` is "none"."""
    if results.study.variables.method == "none":
        return None
    curve = results.elimination.query("fold == 'final'")
    margin = Z_95 * curve["se"]
    final_curve = curve.assign(low=curve["auc"] - margin, high=np.minimum(curve["auc"] + margin, 1))
    return VariableMetrics(
        ranking=results.ranking.assign(forced=results.ranking["variable"].isin(get_forced_variables(results))),
        selected_count=int(results.ranking["final_kept"].sum()),
        elimination=results.elimination,
        final_curve=final_curve,
        method=results.study.variables.method,
        importance=_tabulate_importance(results),
    )


def _tabulate_importance(results: ResultsFile) -> pd.DataFrame:
    dataset = "variables/auc_loss" if results.study.variables.method in RETRAINING_METHODS else "variables/importance"
    if f"final/{dataset}" not in results:
        return pd.DataFrame()
    values = results.by_fold(dataset)
    table = pd.DataFrame(values[:-1]).agg(["mean", "min", "max"]).T.assign(final=values[-1])
    table.insert(0, "variable", results["consensus/name"])
    table = table.dropna(subset=["mean", "final"], how="all")
    return table.sort_values(["mean", "final"], ascending=False, ignore_index=True)
