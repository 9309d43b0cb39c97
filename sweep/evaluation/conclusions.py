"""The conclusions: the sentences that open a report, and the `answer` field of `summary.json`.

Each one follows from a confidence interval. An interval that contains the null value is never taken as evidence for it.
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import MODELS, NETWORK
from sweep.data.schema.cells import normalize_text
from sweep.evaluation.labels import get_model_label
from sweep.formatting import format_architecture, format_estimate, format_list, format_p_clause
from sweep.model.performance import ModelPerformance
from sweep.results.reader import ResultsFile

SUSPICIOUS_AUC = 0.97
SIGNIFICANCE_LEVEL = 0.05
EQUIVALENCE_MARGIN = 0.02  # the largest difference in AUC that is negligible
HEADLINE_BASELINES = ("spline", "logistic")  # the first one that was tested is always reported
MAX_NAMED_VARIABLES = 3


def describe_performance(performance: pd.DataFrame, population: str) -> list[str]:
    """Return the conclusions from a performance table. `population` names the evaluated rows in a noun phrase."""
    network: dict[Any, float] = performance.loc[NETWORK].to_dict()
    return [
        *_describe_auc(network, population),
        *(
            _describe_comparison(model, performance.loc[model].to_dict(), network["rows"])
            for model in _select_compared_models(performance)
        ),
        *_describe_calibration_in_the_large(network),
        *_describe_calibration_slope(network),
    ]


def is_better_than_chance(auc: float, lower_bound: float) -> bool:
    """Return whether the interval of an AUC is above 0.5. A perfect AUC has no interval, and counts as better."""
    return auc == 1 or lower_bound > 0.5


def _describe_auc(network: dict[str, float], population: str) -> Iterator[str]:
    lower, upper = network["auc_low"], network["auc_high"]
    interval = "" if np.isnan(lower) else f" (95% confidence interval {lower:.3f} to {upper:.3f})"
    yield f"On {population}, the network's AUC is {network['auc']:.3f}{interval}."
    if network["auc"] > SUSPICIOUS_AUC:
        yield (
            f"Warning: an AUC above {SUSPICIOUS_AUC} is suspicious. Several columns together may cause target "
            "leakage: check that every variable is known at prediction time, and put the others in data.exclude."
        )
    elif upper < 0.5:
        yield "That is worse than chance."
    elif not is_better_than_chance(network["auc"], lower):
        yield "That is not clearly better than chance."


def _select_compared_models(performance: pd.DataFrame) -> list[str]:
    """Return the headline baseline, every simpler baseline that is better than the network, and every score."""
    simpler = performance.loc[[model for model in performance.index if model in MODELS and MODELS[model].is_simpler]]
    # These baselines are reported because of their p-values, which therefore need a Bonferroni correction.
    is_better = (simpler["p_vs_ann"] * len(simpler) < SIGNIFICANCE_LEVEL) & (simpler["ann_minus_this"] < 0)
    headline = [model for model in HEADLINE_BASELINES if model in performance.index][:1]
    scores = [model for model in performance.index if model not in MODELS]
    models = dict.fromkeys([*headline, *simpler.index[is_better], *scores])
    return [model for model in models if np.isfinite(performance.at[model, "p_vs_ann"])]


def _describe_comparison(model: str, metrics: dict[Any, float], network_row_count: float) -> str:
    name = get_model_label(model) if model in MODELS else f"The score {model}"
    subset = f" on the {metrics['rows']:,.0f} rows that have it" if metrics["rows"] < network_row_count else ""
    lower, upper = metrics["difference_low"], metrics["difference_high"]
    if lower > 0:
        qualifier = f", by less than {EQUIVALENCE_MARGIN}" if upper < EQUIVALENCE_MARGIN else ""
        finding = f"the network is better{qualifier}"
    elif upper < 0:
        finding = "better than the network"
    elif upper < EQUIVALENCE_MARGIN:
        finding = f"as good as the network, within a margin of {EQUIVALENCE_MARGIN}"
    else:
        finding = "the comparison with the network is inconclusive"
    difference = format_estimate(metrics["ann_minus_this"], lower, upper, spec="+z.3f")
    return (
        f"{name} has an AUC of {metrics['auc']:.3f}{subset}: {finding}. The network's AUC minus this one is "
        f"{difference}, {format_p_clause(metrics['p_vs_ann'])}."
    )


def _describe_calibration_in_the_large(network: dict[str, float]) -> Iterator[str]:
    if not np.isfinite(network["observed_over_expected"]):
        return
    ratio = format_estimate(network["observed_over_expected"], network["ratio_low"], network["ratio_high"], spec=".2f")
    evidence = f"ratio of observed to expected events is {ratio}"
    if network["ratio_high"] < 1:
        yield f"The network's risks are too high: the {evidence}."
    elif network["ratio_low"] > 1:
        yield f"The network's risks are too low: the {evidence}."
    else:
        yield f"The {evidence}; the interval includes the ideal value of 1."


def _describe_calibration_slope(network: dict[str, float]) -> Iterator[str]:
    if not np.isfinite(network["slope_low"]):
        return
    slope = format_estimate(network["calibration_slope"], network["slope_low"], network["slope_high"], spec="z.2f")
    if network["slope_high"] < 1:
        yield f"The network's risks are overconfident (too extreme): the calibration slope is {slope}."
    elif network["slope_low"] > 1:
        yield f"The network's risks are underconfident (too close to their mean): the calibration slope is {slope}."
    else:
        yield f"The calibration slope is {slope}; the interval includes the ideal value of 1."


def compare_with_development(
    performance: pd.DataFrame, development: ModelPerformance | None
) -> stats.Difference | None:
    """Return the network's AUC in `performance` minus its `development` AUC, or None if that is not recorded."""
    if development is None or development.auc is None:
        return None
    network = performance.loc[NETWORK].to_dict()
    development_se = np.nan if development.auc_se is None else development.auc_se
    development_df = min(development.event_count, development.row_count - development.event_count) - 1
    df = np.minimum(network["auc_df"], development_df)
    return stats.compare_independent_aucs(network["auc"], network["auc_se"], development.auc, development_se, df)


def describe_development_comparison(development: ModelPerformance | None, test: stats.Difference | None) -> str:
    """Return the conclusion from `test`, the result of `compare_with_development` for `development`."""
    if development is None or test is None:
        return "The model file does not record its development AUC, so the two AUCs are not compared."
    if test.high < 0:
        finding = "discrimination is worse here"
    elif test.low > 0:
        finding = "discrimination is better here"
    elif test.low > -EQUIVALENCE_MARGIN:
        finding = f"discrimination is maintained here, within a margin of {EQUIVALENCE_MARGIN}"
    else:
        finding = "the comparison is inconclusive"
    auc = format_estimate(*np.array([development.auc, development.auc_low, development.auc_high], float))
    difference = format_estimate(test.difference, test.low, test.high, spec="+z.3f")
    return f"The development AUC was {auc}: {finding}. The AUC here minus that one is {difference}."


def get_forced_variables(results: ResultsFile) -> list[str]:
    """Return the names of the variables in `variables.keep`, whose ranks do not measure importance."""
    configured = set(map(normalize_text, results.study.variables.keep))
    return [name for name in results.ranking["variable"] if normalize_text(name) in configured]


def describe_final_model(results: ResultsFile, performance: pd.DataFrame) -> list[str]:
    """Return the final model's architecture, variable count, forced and most important variables, as sentences."""
    best, forced = results.chosen.iloc[-1], get_forced_variables(results)
    is_single_network = best["ensemble"] == 1 or best["hidden"] == "0"
    members = "one network" if is_single_network else f"an ensemble of {best['ensemble']} networks"
    sentences = [
        f"The final model is {members} with {format_architecture(best['hidden'])}, "
        f"on {best['variables_kept']} of {len(results.ranking)} variables."
    ]
    if results.study.variables.method == "none":
        return sentences
    if forced:
        sentences.append(f"Forced into the model by variables.keep, and not ranked: {format_list(forced)}.")
    network = performance.loc[NETWORK].to_dict()
    if not is_better_than_chance(network["auc"], network["auc_low"]):
        sentences.append("With this AUC, the ranking of the variables may be noise.")
    elif important := _select_important_variables(results, forced):
        qualifier = " of the others" if forced else ""
        sentences.append(f"The most important{qualifier} across folds: {format_list(important)}.")
    return sentences


def _select_important_variables(results: ResultsFile, forced: list[str]) -> list[str]:
    """Return the leading unforced variables, up to the first that the final model drops or that may have no effect."""
    ranking, odds_ratios = results.ranking, results.odds_ratios
    supported = set(ranking.loc[ranking["final_kept"], "variable"])
    if "low" in odds_ratios:
        includes_null = (odds_ratios["low"] <= 1) & (odds_ratios["high"] >= 1)
        supported &= set(odds_ratios.loc[~includes_null, "variable"])
    unforced = [name for name in ranking["variable"] if name not in forced]
    return list(takewhile(supported.__contains__, unforced[:MAX_NAMED_VARIABLES]))
