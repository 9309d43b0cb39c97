"""The "Calibration" section."""

import math

import pandas as pd

from sweep.evaluation.calibration import CLASS_LABELS, CalibrationMetrics, CalibrationTest
from sweep.formatting import format_estimate, format_p_clause, format_p_value
from sweep.report.page import Page
from sweep.report.plotting import BLUE, GREY, ORANGE, create_axes, set_percent_ticks


def add_calibration_section(page: Page, calibration: CalibrationMetrics) -> None:
    """Add the calibration slope, curve and tests, and the histogram of risks."""
    page.add_section("Calibration")
    fit, ratio, tests = calibration.fit, calibration.ratio, calibration.tests
    page.add_text(
        f"The network predicted {fit.expected:.1%} events and {fit.observed:.1%} were observed.",
        f"Observed over expected is {format_estimate(ratio.value, ratio.low, ratio.high, spec='.2f')}: 1 is ideal.",
        _describe_fit(calibration),
        _describe_test("Hosmer–Lemeshow", tests.hosmer_lemeshow) if tests else "",
    )
    _add_calibration_curve(page, calibration.deciles)
    test_sentence = _describe_test("Across bins", tests.fixed_bins) if tests else ""
    _add_fixed_bins(page, calibration.fixed_bins, f"The network in fixed bins of risk. {test_sentence}")
    if tests:
        display = tests.by_model.assign(p=tests.by_model["p"].map(format_p_value))
        display = display.set_axis(["Model", "χ²", "df", "p"], axis=1)
        caption = "Each model in the same bins. A small p indicates miscalibration."
        page.add_table("calibration_tests", tests.by_model, caption, display)
    _add_histogram(page, calibration.histogram)


def _describe_fit(calibration: CalibrationMetrics) -> str:
    if not math.isfinite(calibration.fit.slope.value):
        return "The calibration slope is undefined, because the risks are constant or separate the classes."
    slope, intercept = (
        format_estimate(estimate.value, estimate.low, estimate.high, spec="z.2f")
        for estimate in (calibration.fit.slope, calibration.fit.intercept)
    )
    return (
        f"The calibration slope is {slope}: 1 is ideal, below 1 the risks are overconfident (too extreme), and above "
        f"1 underconfident. The intercept, fitted with that slope, is {intercept}: 0 is ideal."
    )


def _describe_test(name: str, test: CalibrationTest) -> str:
    if not math.isfinite(test.p):
        return ""
    return f"{name}: χ² = {test.chi2:.1f} on {test.df} degrees of freedom, {format_p_clause(test.p)}."


def _add_calibration_curve(page: Page, deciles: pd.DataFrame) -> None:
    figure, axes = create_axes("Predicted risk", "Observed rate", 4.4, 4.2)
    max_risk = min(1.0, 1.05 * max(deciles["high"].max(), deciles["mean_risk"].max()))
    axes.plot([0, max_risk], [0, max_risk], ":", color=GREY)
    axes.vlines(deciles["mean_risk"], deciles["low"], deciles["high"], color=BLUE, linewidth=1)
    axes.plot(deciles["mean_risk"], deciles["observed"], "o-", color=BLUE, markersize=4)
    set_percent_ticks(axes.xaxis, axes.yaxis)
    caption = (
        "The network in deciles of predicted risk, with 95% confidence intervals. Calibrated risks lie on the diagonal."
    )
    page.add_figure("calibration", figure, caption, deciles)


def _add_fixed_bins(page: Page, bins: pd.DataFrame, caption: str) -> None:
    edges, rates = bins[["risk_from", "risk_to"]].to_numpy(), bins[["observed", "low", "high"]].to_numpy()
    display = pd.DataFrame(
        {
            "Predicted risk": [f"{100 * lower:g} to {100 * upper:g}%" for lower, upper in edges],
            "Rows": bins["n"],
            "Expected events": bins["expected_events"].map("{:,.1f}".format),
            "Observed events": bins["observed_events"].map("{:,.0f}".format),
            "Observed rate": [format_estimate(*rate, spec=".1%") for rate in rates],
        }
    )
    page.add_table("calibration_bands", bins, caption, display)


def _add_histogram(page: Page, histogram: pd.DataFrame) -> None:
    figure, axes = create_axes("Predicted risk", "Proportion of the class", height=2.8)
    edges = [*histogram["risk_from"], histogram["risk_to"].iloc[-1]]
    for label, color in zip(CLASS_LABELS, (BLUE, ORANGE), strict=True):
        axes.stairs(histogram[label], edges, fill=True, alpha=0.5, color=color, label=label)
    axes.legend()
    set_percent_ticks(axes.xaxis, axes.yaxis)
    page.add_figure("risk_histogram", figure, "The network's risks, by outcome.", histogram)
