"""The paired comparison of the networks of two runs, A and B. Every difference is A minus B."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sweep import stats
from sweep.config.models import NETWORK
from sweep.config.study import Study, list_changes
from sweep.data.cohort import Cohort
from sweep.errors import InputError
from sweep.evaluation.conclusions import EQUIVALENCE_MARGIN
from sweep.evaluation.cross_validation import load_test_predictions
from sweep.evaluation.predictions import PredictionSet
from sweep.evaluation.row_matching import RowMatch, match_rows, merge_groups
from sweep.evaluation.summary import to_json_value
from sweep.formatting import format_estimate, format_p_clause
from sweep.results.reader import ResultsFile

ROW_NUMBERING_KEYS = ("sheet", "header_row", "names")  # keys of [data] that change the numbering of a file's rows


class ComparedRun(NamedTuple):
    results: ResultsFile
    cohort: Cohort


def compare_runs(first: ComparedRun, second: ComparedRun) -> dict[str, Any]:
    """Return the output of `sweep compare --json` for A = `first` and B = `second`.

    Raises InputError if the runs predict different outcomes, or share too few rows.
    """
    studies = (first.results.study, second.results.study)
    is_same_table = first.results.data_sha256 == second.results.data_sha256 and all(
        getattr(studies[0].data, key) == getattr(studies[1].data, key) for key in ROW_NUMBERING_KEYS
    )
    match = match_rows(first.cohort, second.cohort, is_same_table)
    outcome, group = first.cohort.outcome[match.first], merge_groups(first.cohort, second.cohort, match)
    _require_same_outcome(*studies, outcome, second.cohort.outcome[match.second])
    first_predictions = _select_shared_rows(load_test_predictions(*first), match.first)
    second_predictions = _select_shared_rows(load_test_predictions(*second), match.second)
    metrics = _compare_predictions(first_predictions, second_predictions, group)

    changes = list_changes(studies[0].to_portable_dict(), studies[1].to_portable_dict())
    summary = {
        "answer": [_describe_auc_difference(metrics["auc"].test), *_list_caveats(first, second, match)],
        "settings": {
            key: {"a": first_value, "b": second_value} for key, (first_value, second_value) in changes.items()
        },
        "same_table": is_same_table,
        "rows": len(outcome),
        "events": outcome.sum(dtype=int),
        "rows_a": len(first.cohort.outcome),
        "rows_b": len(second.cohort.outcome),
    }
    for name, metric in metrics.items():
        summary |= {
            f"{name}_a": metric.first,
            f"{name}_b": metric.second,
            f"{name}_difference": metric.test.difference,
            f"{name}_difference_ci": [metric.test.low, metric.test.high],
            "p" if name == "auc" else f"{name}_p": metric.test.p,
        }
    return to_json_value(summary)


def _require_same_outcome(first: Study, second: Study, first_outcome: np.ndarray, second_outcome: np.ndarray) -> None:
    for key in ("horizon", "competing"):
        first_value, second_value = getattr(first.data, key), getattr(second.data, key)
        if first_value != second_value:
            raise InputError(
                f"The runs predict different outcomes: data.{key} is {first_value!r} in A and {second_value!r} in B."
            )
    if mismatch_count := np.count_nonzero(first_outcome != second_outcome):
        raise InputError(
            f"The runs predict different outcomes: '{first.data.outcome}' in A and '{second.data.outcome}' in B "
            f"differ in {mismatch_count:,} of the {len(first_outcome):,} shared rows. Check data.outcome and "
            "data.positive."
        )


def _select_shared_rows(predictions: PredictionSet, indices: np.ndarray) -> PredictionSet:
    """Return the network's predictions for the rows `indices`, renumbered in that order."""
    assert predictions.folds is not None
    shared_index = np.full(len(predictions.outcome), -1)
    shared_index[indices] = np.arange(len(indices))
    folds = [
        fold._replace(rows=shared_index[np.asarray(fold.rows)])
        for fold in predictions.select_folds(NETWORK, shared_index >= 0)
    ]
    return PredictionSet(
        predictions.outcome[indices],
        None if predictions.weight is None else predictions.weight[indices],
        {NETWORK: predictions.predictions[NETWORK][indices]},
        scores=[],
        subgroups={},
        folds={NETWORK: folds},
        predictor_count=predictions.predictor_count,
    )


def _compare_predictions(
    first: PredictionSet, second: PredictionSet, group: np.ndarray | None
) -> dict[str, stats.PairedMetric]:
    outcome, is_valid = first.outcome, first.get_valid_mask(NETWORK) & second.get_valid_mask(NETWORK)
    first_folds, second_folds = (run.select_folds(NETWORK, run.get_valid_mask(NETWORK)) for run in (first, second))
    if not (first_folds and second_folds and len(np.unique(outcome[is_valid])) == 2):
        raise InputError(
            f"The runs share {len(outcome):,} rows with {outcome.sum(dtype=int):,} events, which is too few: each run "
            "needs a test fold with both an event and a non-event among them."
        )
    test = stats.compare_aucs(
        outcome, first_folds, second_folds, group, (first.predictor_count, second.predictor_count)
    )
    first_auc, second_auc = (stats.estimate_auc(outcome, folds).auc for folds in (first_folds, second_folds))
    # Each run estimates its own censoring weights. Their mean keeps the comparison symmetric.
    weight = None if first.weight is None or second.weight is None else (first.weight + second.weight)[is_valid] / 2
    risks = stats.compare_risks(
        outcome[is_valid],
        first.predictions[NETWORK][is_valid],
        second.predictions[NETWORK][is_valid],
        weight,
        group=None if group is None else group[is_valid],
        variance_inflation=test.variance_inflation,
    )
    return {"auc": stats.PairedMetric(first_auc, second_auc, test), **vars(risks)}


def _describe_auc_difference(test: stats.Difference) -> str:
    is_negligible = test.low > -EQUIVALENCE_MARGIN and test.high < EQUIVALENCE_MARGIN
    if test.low > 0 or test.high < 0:
        qualifier = f", by less than {EQUIVALENCE_MARGIN}" if is_negligible else ""
        finding = f"Run {'A' if test.difference > 0 else 'B'} discriminates better{qualifier}"
    elif is_negligible:
        finding = f"The runs are equivalent in discrimination, within a margin of {EQUIVALENCE_MARGIN}"
    else:
        finding = "The comparison is inconclusive"
    difference = format_estimate(test.difference, test.low, test.high, spec="+z.3f")
    return f"{finding}: the AUC of A minus that of B is {difference}, {format_p_clause(test.p)}."


def _list_caveats(first: ComparedRun, second: ComparedRun, match: RowMatch) -> Iterator[str]:
    row_counts = len(first.cohort.outcome), len(second.cohort.outcome)
    if len(match.first) < max(row_counts):
        yield (
            f"The runs are compared on the {len(match.first):,} rows that they share, matched by {match.key}: "
            f"A has {row_counts[0]:,} rows and B has {row_counts[1]:,}."
        )
    first_folds, second_folds = first.results.study.folds, second.results.study.folds
    if first_folds.splits or second_folds.splits:
        yield "With folds.splits, log loss and calibration use the mean test risks of the rows that both runs tested."
    if first_folds.by != second_folds.by:
        yield "The runs differ in folds.by, so their AUCs measure discrimination within different sets of rows."
    if first_folds.group != second_folds.group:
        yield ("The runs differ in folds.group. Splitting one patient's rows across folds biases a run optimistically.")
