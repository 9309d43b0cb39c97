"""Clinical statistics: arrays in, numbers out.

Importing this package loads only numpy, because every worker and `predict` imports it at startup.
scipy, statsmodels and pandas are imported inside the functions that use them.
"""

from sweep.stats._inference import ChiSquareTest, Difference, Estimate, Proportion
from sweep.stats.binormal import Binormal, BinormalMethod, binormal_fit, binormal_threshold
from sweep.stats.calibration_bins import (
    LIPPMANN_BANDS,
    CalibrationTest,
    calibration_curve,
    calibration_in_bands,
    hosmer_lemeshow,
)
from sweep.stats.calibration_fit import Calibration, brier, calibration, estimate_calibration_ratio
from sweep.stats.characteristics import GroupComparison, compare_groups
from sweep.stats.classification import (
    BeyondChance,
    McNemar,
    TwoByTwo,
    Youden,
    accuracy_beyond_chance,
    mcnemar,
    two_by_two,
    two_by_two_from_counts,
    youden,
)
from sweep.stats.cross_validation import (
    AucDifference,
    AucEstimate,
    FoldPredictions,
    compare_aucs,
    compare_independent_aucs,
    estimate_auc,
)
from sweep.stats.decision_curve import net_benefit
from sweep.stats.delong import Area, area, delong_paired, delong_unpaired
from sweep.stats.paired_risks import PairedMetric, RiskComparison, compare_risks
from sweep.stats.resampling import corrected_resampled_t_test
from sweep.stats.roc import RocCurve, auc, roc_curve
from sweep.stats.roc_interpolation import roc_band, specificity_at_sensitivity
from sweep.stats.subgroups import SubgroupAreas, estimate_subgroup_aucs, subgroup_areas
from sweep.stats.survival import censoring_weights, event_within, kaplan_meier, log_rank

__all__ = [
    "Area",
    "AucDifference",
    "AucEstimate",
    "BeyondChance",
    "Binormal",
    "BinormalMethod",
    "Calibration",
    "CalibrationTest",
    "ChiSquareTest",
    "Difference",
    "Estimate",
    "FoldPredictions",
    "GroupComparison",
    "LIPPMANN_BANDS",
    "McNemar",
    "PairedMetric",
    "Proportion",
    "RiskComparison",
    "RocCurve",
    "SubgroupAreas",
    "TwoByTwo",
    "Youden",
    "accuracy_beyond_chance",
    "area",
    "auc",
    "binormal_fit",
    "binormal_threshold",
    "brier",
    "calibration",
    "calibration_curve",
    "calibration_in_bands",
    "censoring_weights",
    "compare_aucs",
    "compare_groups",
    "compare_independent_aucs",
    "compare_risks",
    "corrected_resampled_t_test",
    "delong_paired",
    "delong_unpaired",
    "estimate_auc",
    "estimate_calibration_ratio",
    "estimate_subgroup_aucs",
    "event_within",
    "hosmer_lemeshow",
    "kaplan_meier",
    "log_rank",
    "mcnemar",
    "net_benefit",
    "roc_band",
    "roc_curve",
    "specificity_at_sensitivity",
    "subgroup_areas",
    "two_by_two",
    "two_by_two_from_counts",
    "youden",
]
