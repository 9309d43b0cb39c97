"""External validation: a frozen model on the study's holdout or on another table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from sweep import stats
from sweep.config.models import NETWORK
from sweep.data.censoring import compute_sample_weights
from sweep.data.cohort import Cohort, Variable
from sweep.data.schema.matching import MatchedColumn
from sweep.evaluation.characteristics import count_events, tabulate_patient_flow
from sweep.evaluation.conclusions import compare_with_development, describe_development_comparison, describe_performance
from sweep.evaluation.metrics import PredictionMetrics, evaluate_predictions
from sweep.evaluation.performance import compute_performance, summarize_models
from sweep.evaluation.predictions import PredictionSet
from sweep.evaluation.summary import to_json_value
from sweep.evaluation.survival import describe_estimand
from sweep.model.checks.table import Finding, TableCheck
from sweep.model.final_model import Model
from sweep.model.profiles import Profile

SAME_AS_TRAINING = "These are the rows that the model was trained on, so every metric is optimistically biased."
REVERSED_OUTCOME = (
    "The outcome looks reversed: the AUC is significantly below 0.5, so the rows with the event have the lower risks. "
    "Check which value is the event in this table, and name it in data.positive (--set positive=VALUE)."
)
DIFFERENCE_COLUMNS = [
    "variable",
    "development",
    "here",
    "standardised_difference",
    "blank_in_development",
    "blank_here",
]


@dataclass(frozen=True)
class ValidationEvaluation:
    """A frozen model's performance on another cohort.

    Attributes:
        name: The cohort's name, as a noun phrase.
        data_problems: Sentences on data that may invalidate the metrics.
        data_notes: Sentences on how the data was read and what was not checked.
        flow: `tabulate_patient_flow`.
        cohort_differences: `DIFFERENCE_COLUMNS`, one row per numeric variable or level.
        development_difference: The network's AUC minus its development AUC, if the model records that.
        findings: The conclusions from `metrics`.
    """

    model: Model
    name: str
    row_count: int
    event_count: int
    data_problems: tuple[str, ...]
    data_notes: tuple[str, ...]
    flow: pd.DataFrame
    cohort_differences: pd.DataFrame
    metrics: PredictionMetrics
    development_difference: stats.Difference | None
    findings: list[str]

    @property
    def conclusions(self) -> list[str]:
        """Every data problem as a warning, then the findings."""
        return [*(f"Warning: {problem.removeprefix('Warning: ')}" for problem in self.data_problems), *self.findings]

    @property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        return to_json_value(
            {
                "data_problems": self.data_problems,
                "data_notes": self.data_notes,
                "answer": self.conclusions,
                "rows": self.row_count,
                "events": self.event_count,
                "models": summarize_models(self.metrics.performance),
                "development": self._summarize_development(),
            }
        )

    def _summarize_development(self) -> dict[str, Any] | None:
        development, test = self.model.test_performance, self.development_difference
        if development is None or test is None:
            return None
        return {
            "auc": development.auc,
            "auc_ci": [development.auc_low, development.auc_high],
            "auc_difference": test.difference,
            "auc_difference_ci": [test.low, test.high],
            "p": test.p,
        }


def evaluate_validation(
    model: Model,
    cohort: Cohort,
    name: str,
    horizon: float | None,
    data_findings: Sequence[Finding] = (),
) -> ValidationEvaluation:
    """Evaluate `model` on `cohort`, whose variables are the model's, with censoring weights up to `horizon`."""
    row_count = len(cohort.outcome)
    predictions = PredictionSet(
        cohort.outcome,
        compute_sample_weights(cohort, np.arange(row_count), horizon),
        {NETWORK: model.predict_risk(cohort.values), **cohort.scores},
        list(cohort.scores),
        cohort.subgroups,
        group=cohort.group,
    )
    performance = compute_performance(predictions)
    profiles = tuple(map(Profile.from_column, model.variables, cohort.values.T, strict=True))
    problems = [finding.message for finding in data_findings if finding.is_problem]
    notes = [finding.message for finding in data_findings if not finding.is_problem]
    if profiles == model.profiles:
        problems.insert(0, SAME_AS_TRAINING)
    if performance.loc[NETWORK, "auc_high"] < 0.5:
        problems.insert(0, REVERSED_OUTCOME)
    difference = compare_with_development(performance, model.test_performance)
    findings = describe_performance(performance, f"the {row_count:,} rows of {name}")
    findings.append(describe_development_comparison(model.test_performance, difference))
    if horizon is not None:
        findings.append(describe_estimand(horizon, has_competing_events=cohort.competing is not None))
    return ValidationEvaluation(
        model=model,
        name=name,
        row_count=row_count,
        event_count=count_events(cohort),
        data_problems=tuple(problems),
        data_notes=(*notes, *cohort.notes),
        flow=tabulate_patient_flow(cohort),
        cohort_differences=_compare_profiles(model, profiles),
        metrics=evaluate_predictions(predictions, performance, model.study.report.threshold or model.event_rate),
        development_difference=difference,
        findings=findings,
    )


def evaluate_holdout(model: Model, cohort: Cohort) -> ValidationEvaluation | None:
    """Evaluate `model` on the holdout of its training `cohort`, or return None without `data.holdout`."""
    if cohort.holdout is None:
        return None
    indices = [cohort.variables.index(variable) for variable in model.variables]
    holdout = replace(cohort.holdout, variables=model.variables, values=cohort.holdout.values[:, indices])
    data = model.study.data
    check = TableCheck(model, data)
    check.check_rows([MatchedColumn(column) for column in holdout.values.T])
    return evaluate_validation(model, holdout, f"the holdout ({data.holdout})", data.horizon, check.list_findings())


def _compare_profiles(model: Model, profiles: Sequence[Profile]) -> pd.DataFrame:
    records = []
    for variable, development, validation in zip(model.variables, model.profiles, profiles, strict=True):
        names = [f"{variable.name}: {level}" for level in variable.levels] or [variable.name]
        development_means, development_variances = _get_moments(variable, development)
        validation_means, validation_variances = _get_moments(variable, validation)
        deviations = np.sqrt((development_variances + validation_variances) / 2)
        differences = (validation_means - development_means) / np.where(deviations > 0, deviations, np.nan)
        for record in zip(names, development_means, validation_means, differences, strict=True):
            records.append((*record, development.missing_fraction, validation.missing_fraction))
    return pd.DataFrame(records, columns=DIFFERENCE_COLUMNS)


def _get_moments(variable: Variable, profile: Profile) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and variance of a numeric variable, or of each level's indicator. NaN if all is missing."""
    if variable.levels:
        fractions = np.array(profile.level_fractions or [np.nan] * len(variable.levels))
        return fractions, fractions * (1 - fractions)
    return np.array([profile.mean], float), np.array([profile.standard_deviation], float) ** 2
