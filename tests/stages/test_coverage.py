"""A short version of benchmarks/coverage.py: the default procedure, with elimination, on a few seeded cohorts."""

import pytest

from benchmarks.coverage import measure_cohort, summarize_cohorts
from benchmarks.truths import DEVELOPMENT_TRUTHS, EVALUATION_TRUTHS


def measure_truth(truth, cohort_count):
    return summarize_cohorts([measure_cohort(truth, seed) for seed in range(cohort_count)])


@pytest.mark.parametrize("truth", [DEVELOPMENT_TRUTHS["product"], EVALUATION_TRUTHS["collinear, missing"]])
def test_default_intervals_cover_the_truth(truth):
    summary = measure_truth(truth, 4)
    assert summary["entered"] >= 0.92
    assert summary["entered, top true"] >= 0.88
    assert summary["odds ratios"] >= 0.8  # of about 16 ratios
    assert summary["width ratio"] < 2.5


def test_pure_noise_rarely_gives_a_finding():
    assert measure_truth(EVALUATION_TRUTHS["noise"], 8)["false claim"] <= 1 / 8
