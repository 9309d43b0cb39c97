"""How many diagnoses each rule classifies as reliable, and the error rate among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sweep.config.models import NETWORK
from sweep.evaluation.predictions import downsample_indices
from sweep.results.reader import ResultsFile

CLASSES = {"with the event": 1, "without the event": 0}


@dataclass(frozen=True)
class ReliabilityMetrics:
    """The transductive, probability and stepwise rules on the test rows.

    Attributes:
        table: `rule`, `patients` ("all" or a key of `CLASSES`), `reliable`, `reliable_share`, `errors`, `error_share`.
        curves: `rule`, `patients`, `reliable_share` and `error_share` at every threshold, downsampled.
    """

    table: pd.DataFrame
    curves: pd.DataFrame

    def get_summary(self) -> dict[Any, dict[Any, Any]]:
        """Return the `reliability` field of `summary.json`: each rule on all patients."""
        overall = self.table[self.table["patients"] == "all"]
        return overall.drop(columns="patients").set_index("rule").to_dict("index")

    def get_conclusions(self) -> list[str]:
        """Return one sentence each for the transductive rule and the probability rule."""
        return [
            f"{rule} rule: {row['reliable_share']:.0%} of diagnoses are classified as reliable, and {row['errors']} "
            f"of those {row['reliable']} are wrong."
            for rule, row in list(self.get_summary().items())[:2]
        ]


def evaluate_reliability(results: ResultsFile) -> ReliabilityMetrics:
    """Apply each reliability rule to the test rows of a run with `reliability.transductive`."""
    outcome, risk = results["rows/outcome"], results[f"test/risk/{NETWORK}"]
    divergence = results["reliability/divergence"]
    subsets = {"all": np.ones(len(outcome), bool)} | {name: outcome == value for name, value in CLASSES.items()}
    records = []
    for rule, (is_reliable, rule_risk) in _apply_rules(results, risk, divergence).items():
        for patients, mask in subsets.items():
            is_error = ((rule_risk >= 0.5) != outcome)[is_reliable & mask]
            count = len(is_error)
            error_rate = is_error.mean() if count else np.nan
            records.append((rule, patients, count, count / mask.sum(), int(is_error.sum()), error_rate))
    table = pd.DataFrame(records, columns=["rule", "patients", "reliable", "reliable_share", "errors", "error_share"])
    return ReliabilityMetrics(table, _compute_error_curves(outcome, risk, divergence))


def _apply_rules(
    results: ResultsFile, risk: np.ndarray, divergence: np.ndarray
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return, for each rule, the (row,) mask of reliable diagnoses and the (row,) risk that it diagnoses from."""
    min_probability = results.study.reliability.probability
    max_divergence = results["reliability/threshold"][results["rows/outer_fold"]]
    rules = {
        "Transductive": (divergence <= max_divergence, risk),
        f"Probability of {min_probability:.0%}": (np.maximum(risk, 1 - risk) >= min_probability, risk),
    }
    if (stepwise_risk := results.get("reliability/stepwise_risk")) is not None:
        is_decided = np.maximum(stepwise_risk, 1 - stepwise_risk) >= min_probability
        for step in range(1, len(stepwise_risk) + 1):
            deciding_step = is_decided[:step].argmax(axis=0)
            deciding_risk = stepwise_risk[deciding_step, np.arange(len(risk))]
            rules[f"Stepwise, to step {step}"] = (is_decided[:step].any(axis=0), deciding_risk)
    return rules


def _compute_error_curves(outcome: np.ndarray, risk: np.ndarray, divergence: np.ndarray) -> pd.DataFrame:
    is_error = (risk >= 0.5) != outcome
    curves = []
    for rule, uncertainty in (("Transductive", divergence), ("Probability", -np.abs(risk - 0.5))):
        for patients, value in CLASSES.items():
            mask = outcome == value
            error_counts = is_error[mask][np.argsort(uncertainty[mask], kind="stable")].cumsum()
            counts = np.arange(1, len(error_counts) + 1)
            curve = pd.DataFrame(
                {
                    "rule": rule,
                    "patients": patients,
                    "reliable_share": counts / len(counts),
                    "error_share": error_counts / counts,
                }
            )
            curves.append(curve.iloc[downsample_indices(len(curve))])
    return pd.concat(curves)
