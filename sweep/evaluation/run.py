"""Every metric of a finished run, computed once for `summary.json` and the report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from sweep.config.models import NETWORK
from sweep.data.cohort import Cohort
from sweep.evaluation.characteristics import CohortDescription, describe_cohort
from sweep.evaluation.conclusions import SUSPICIOUS_AUC, describe_final_model, describe_performance
from sweep.evaluation.cross_validation import compute_test_performance, load_test_predictions, tabulate_fold_auc
from sweep.evaluation.metrics import PredictionMetrics, evaluate_predictions
from sweep.evaluation.network_graph import NetworkGraph, build_network_graph
from sweep.evaluation.odds_ratios import sort_odds_ratios
from sweep.evaluation.performance import summarize_models
from sweep.evaluation.reliability import ReliabilityMetrics, evaluate_reliability
from sweep.evaluation.reuse import ReuseHistory, compare_reused_runs
from sweep.evaluation.risk_intervals import RiskIntervals, evaluate_risk_intervals
from sweep.evaluation.search.metrics import SearchMetrics, evaluate_search
from sweep.evaluation.splits import SplitMetrics, evaluate_splits
from sweep.evaluation.summary import to_json_value
from sweep.evaluation.survival import SurvivalMetrics, evaluate_survival
from sweep.evaluation.validation import ValidationEvaluation, evaluate_holdout
from sweep.evaluation.variables import VariableMetrics, evaluate_variables
from sweep.model.final_model import Model
from sweep.results.reader import ResultsFile
from sweep.storage.reuse import ReusedRun


@dataclass(frozen=True)
class RunEvaluation:
    """The metrics of a finished run. An optional attribute is None if the study does not have that part."""

    results: ResultsFile
    model: Model
    cohort: CohortDescription
    survival: SurvivalMetrics | None
    search: SearchMetrics
    metrics: PredictionMetrics
    fold_auc: pd.DataFrame
    splits: SplitMetrics | None
    reliability: ReliabilityMetrics | None
    variables: VariableMetrics | None
    odds_ratios: pd.DataFrame
    risk_intervals: RiskIntervals | None
    network_graph: NetworkGraph | None
    holdout: ValidationEvaluation | None
    reuse: ReuseHistory

    @property
    def conclusions(self) -> list[str]:
        """The sentences that open the report."""
        sentences = describe_performance(self.metrics.performance, "patients that it was not trained on")
        sentences += self.reuse.get_conclusions()
        sentences += describe_final_model(self.results, self.metrics.performance)
        for part in (self.survival, self.reliability):
            if part is not None:
                sentences += part.get_conclusions()
        if self.holdout is not None:
            sentences.append(" ".join([*self.holdout.conclusions, "More is in holdout/report.html."]))
        return sentences

    def build_summary(self) -> dict[str, Any]:
        """Return the content of `summary.json`."""
        summary = {
            "answer": self.conclusions,
            "rows": self.cohort.row_count,
            "events": self.cohort.event_count,
            "models": summarize_models(self.metrics.performance),
            "suspicious_area": bool(self.metrics.performance.at[NETWORK, "auc"] > SUSPICIOUS_AUC),
            "chosen": self.results.chosen.to_dict("records"),
            "search": self.search.get_summary(),
            "reused_runs": self.reuse.get_summary(),
            "kept_variables": [variable.name for variable in self.model.variables],
            "left_out": self.cohort.excluded_row_counts,
        }
        if self.survival is not None:
            summary["horizon"] = self.survival.get_summary()
        if self.reliability is not None:
            summary["reliability"] = self.reliability.get_summary()
        if self.holdout is not None:
            summary["holdout"] = self.holdout.summary
        return to_json_value(summary)


def evaluate_run(results: ResultsFile, model: Model, cohort: Cohort, reused_runs: Sequence[ReusedRun]) -> RunEvaluation:
    """Compute every metric of a finished run from its `results`, its final `model` and its training `cohort`."""
    study = results.study
    predictions = load_test_predictions(results, cohort)
    performance = compute_test_performance(predictions)
    horizon, weight = study.data.horizon, predictions.weight
    search = evaluate_search(results)
    assert search is not None  # a finished run has a best candidate
    return RunEvaluation(
        results=results,
        model=model,
        cohort=describe_cohort(cohort, weight),
        survival=evaluate_survival(cohort, horizon, weight) if horizon and weight is not None else None,
        search=search,
        metrics=evaluate_predictions(predictions, performance, study.report.threshold),
        fold_auc=tabulate_fold_auc(results),
        splits=evaluate_splits(predictions) if study.folds.splits else None,
        reliability=evaluate_reliability(results) if study.reliability.transductive else None,
        variables=evaluate_variables(results),
        odds_ratios=sort_odds_ratios(results),
        risk_intervals=evaluate_risk_intervals(results, model, cohort),
        network_graph=build_network_graph(model),
        holdout=evaluate_holdout(model, cohort),
        reuse=compare_reused_runs(results, reused_runs),
    )
