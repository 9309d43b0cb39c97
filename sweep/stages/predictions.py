"""The datasets of the rows: their folds, and every model's test risks and test AUCs."""

from collections.abc import Iterator

import numpy as np

from sweep import stats
from sweep.data.censoring import compute_sample_weights
from sweep.workflow.context import Context
from sweep.workflow.stage import Dataset, DatasetValue, FoldResults, Stage, scatter_test_rows

ROW_COLUMN = Dataset("rows/{name}", "row")
INNER_FOLD, FINAL_INNER_FOLD = (
    Dataset("rows/inner_fold", "outer repeat row"),
    Dataset("final/rows/inner_fold", "repeat row"),
)
FOLD_LABEL = Dataset("test/fold_label", "outer")
TEST_RISK, TEST_AUC = Dataset("test/risk/{name}", "row"), Dataset("test/auc/{name}", "outer")
SPLIT_TEST, SPLIT_INNER_FOLD = Dataset("splits/test", "split row"), Dataset("splits/inner_fold", "split repeat row")
SPLIT_RISK, SPLIT_AUC = Dataset("splits/risk/{name}", "split row"), Dataset("splits/auc/{name}", "split")


def export_rows(context: Context) -> Iterator[DatasetValue]:
    """Yield the datasets that are known before anything is trained."""
    cohort, folds = context.cohort, context.folds
    yield ROW_COLUMN.fill(cohort.source, "source")
    yield ROW_COLUMN.fill(cohort.outcome, "outcome")
    sample_weights = compute_sample_weights(cohort, np.arange(len(cohort.outcome)), context.study.data.horizon)
    if sample_weights is not None:
        yield ROW_COLUMN.fill(sample_weights, "weight")
    if context.study.folds.splits:
        yield SPLIT_TEST.fill(folds.test)
        yield SPLIT_INNER_FOLD.fill(folds.inner[:-1])
    else:
        yield ROW_COLUMN.fill(folds.test.argmax(axis=0), "outer_fold")
        yield INNER_FOLD.fill(folds.inner[:-1])
    if cohort.by is not None:
        yield FOLD_LABEL.fill([cohort.by.levels[code] for code in np.unique(cohort.by.codes)])
    yield FINAL_INNER_FOLD.fill(folds.inner[-1])


def export_datasets(context: Context, folds: list[FoldResults]) -> Iterator[DatasetValue]:
    """Yield the rows, and the test predictions of the models and of the existing scores."""
    yield from export_rows(context)
    cohort, is_test, outer_folds = context.cohort, context.folds.test, folds[:-1]
    predictions = {
        name: scatter_test_rows(context, [fold.test_risks[name] for fold in outer_folds])
        for name in outer_folds[0].test_risks
    }
    predictions |= {name: np.where(is_test, score, np.nan) for name, score in cohort.scores.items()}
    test_rows = [np.flatnonzero(mask) for mask in is_test]
    sample_weights = [compute_sample_weights(cohort, rows, context.study.data.horizon) for rows in test_rows]
    for name, risks in predictions.items():
        aucs = [
            _compute_auc(cohort.outcome[rows], fold_risks[rows], weights)
            for rows, fold_risks, weights in zip(test_rows, risks, sample_weights, strict=True)
        ]
        attributes = {"name": name, "is_score": int(name in cohort.scores)}
        if context.study.folds.splits:
            yield SPLIT_RISK.fill(risks, name, **attributes)
            yield SPLIT_AUC.fill(aucs, name, **attributes)
        else:
            yield TEST_RISK.fill(np.fmax.reduce(risks), name, **attributes)
            yield TEST_AUC.fill(aucs, name, **attributes)


def _compute_auc(outcome: np.ndarray, risks: np.ndarray, sample_weights: np.ndarray | None) -> float:
    """Return the AUC on the rows that have a prediction, or NaN if they hold one class."""
    weights = np.isfinite(risks) * (1.0 if sample_weights is None else sample_weights)
    has_both_classes = len(np.unique(outcome[weights > 0])) == 2
    return stats.auc(outcome, np.nan_to_num(risks), weights) if has_both_classes else np.nan


STAGE = Stage("predictions", lambda *_: 0.0, export_datasets)
