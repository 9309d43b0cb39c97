"""The test performance that is stored with a model."""

from sweep.records import record, stored


@record
class ModelPerformance:
    """Estimates from the outer test folds of the run that trained a model. An undefined estimate is None.

    Each `_low` and `_high` pair is a confidence interval: of the AUC, the calibration slope and the ratio of observed
    to expected events. `auc_se` is the standard error of the AUC.
    """

    row_count: int = stored("rows")
    event_count: int = stored("events")
    auc: float | None = stored("auc", default=None)
    auc_low: float | None = stored("auc_low", default=None)
    auc_high: float | None = stored("auc_high", default=None)
    auc_se: float | None = stored("auc_se", default=None)
    calibration_slope: float | None = stored("calibration_slope", default=None)
    slope_low: float | None = stored("slope_low", default=None)
    slope_high: float | None = stored("slope_high", default=None)
    observed_over_expected: float | None = stored("observed_over_expected", default=None)
    ratio_low: float | None = stored("ratio_low", default=None)
    ratio_high: float | None = stored("ratio_high", default=None)
