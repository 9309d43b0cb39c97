"""How often the default procedure's 95% intervals cover the true risks and odds ratios, on simulated cohorts.

Only the final model's workflow runs: search, elimination, refit and intervals, without outer folds or baselines.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
from scipy.special import logit

from benchmarks.truths import DEVELOPMENT_TRUTHS, EVALUATION_TRUTHS, Truth
from sweep.config.models import NETWORK
from sweep.config.study import parse_study
from sweep.model.final_model import Model
from sweep.stages.contrasts import Contrast
from sweep.stages.intervals import OddsRatioIntervals
from sweep.stages.odds_ratios import OddsRatios
from sweep.stages.pipeline import Pipeline
from sweep.storage.snapshot import read_context
from sweep.workflow.replay import run_serially
from sweep.workflow.stage import FoldResults

NEW_ROW_COUNT = 500
RARE_FACTOR = "b0"  # the 2% indicator with odds ratio 8, in the truth "rare factor"


def fit_final_model(table: pd.DataFrame, seed: int) -> FoldResults:
    study = {"seed": seed, "data": {"path": "", "outcome": "event"}, "rivals": {"models": []}}
    context = read_context(parse_study(study), table)
    return run_serially(context, Pipeline(context).run_fold(context.final))


def measure_risks(truth: Truth, model: Model, seed: int) -> tuple[pd.DataFrame, dict[str, float]]:
    """Return new patients' complete predictors, and the coverage of their risks."""
    random = np.random.default_rng([seed, NEW_ROW_COUNT])
    predictors = truth.draw_predictors(NEW_ROW_COUNT, random)
    entered = truth.mask_values(predictors, random)[[variable.name for variable in model.variables]]
    predictions = model.predict(truth.format_table(entered))
    low, high = predictions["risk_low"].to_numpy(), predictions["risk_high"].to_numpy()
    measures = {"width": np.nanmean(high - low)}
    targets = {"entered": truth.compute_conditional_risks(entered, random), "all": truth.compute_risks(predictors)}
    for name, risks in targets.items():
        is_covered = (low <= risks) & (risks <= high)  # a row without a prediction counts as a miss
        measures[name] = is_covered.mean()
        for ranking, values in (("true", pd.Series(risks)), ("predicted", predictions["risk"])):
            measures[f"{name}, top {ranking}"] = is_covered[values >= values.quantile(0.9)].mean()
    return predictors, measures


def compute_wald_width(truth: Truth, training: pd.DataFrame, outcome: pd.Series, new: pd.DataFrame) -> float:
    """Return the mean width of the correctly specified logistic model, which is given every value."""

    def make_design(predictors: pd.DataFrame) -> np.ndarray:
        terms = [predictors.eval(term) for term in truth.true_terms]
        return np.column_stack([np.ones(len(predictors)), *terms]).astype(float)

    fit = sm.GLM(outcome, make_design(training), sm.families.Binomial()).fit()
    return np.diff(fit.get_prediction(make_design(new)).conf_int()).mean()


def compute_true_log_odds_ratio(truth: Truth, predictors: pd.DataFrame, model: Model, contrast: Contrast) -> float:
    variable = model.variables[contrast.position]
    if contrast.start is None:
        columns = [predictors[variable.name], predictors[variable.name] + contrast.end]
    elif variable.levels:
        columns = [float(variable.levels[int(index)].split()[-1]) for index in (contrast.start, contrast.end)]
    else:
        columns = [contrast.start, contrast.end]
    before, after = (logit(truth.compute_risks(predictors.assign(**{variable.name: column}))) for column in columns)
    return float(np.mean(after - before))


def measure_cohort(truth: Truth, seed: int) -> dict[str, float]:
    """Simulate one cohort, run the default procedure on it, and compare its intervals with the truth."""
    predictors, table = truth.draw_cohort(seed)
    fold = fit_final_model(table, seed)
    model, ratios, intervals = fold.get(Model), fold.get(OddsRatios).by_model[NETWORK], fold.get(OddsRatioIntervals)
    new, measures = measure_risks(truth, model, seed)
    expected = np.array([compute_true_log_odds_ratio(truth, predictors, model, item) for item in ratios.contrasts])
    is_null = np.abs(expected) < 1e-9
    is_covered = (intervals.lower <= expected) & (expected <= intervals.upper)
    estimates = {
        model.variables[item.position].name: mean for item, mean in zip(ratios.contrasts, ratios.mean, strict=True)
    }
    return measures | {
        "Wald width": compute_wald_width(truth, predictors, table["event"], new),
        "true ratios": (~is_null).sum(),
        "true ratios covered": is_covered[~is_null].sum(),
        "false claim": (is_null & ((intervals.lower > 0) | (intervals.upper < 0))).any(),
        "rare odds ratio": np.exp(estimates.get(RARE_FACTOR, 0)),  # 1 if it was eliminated
    }


def summarize_cohorts(cohorts: list[dict[str, float]]) -> pd.Series:
    table = pd.DataFrame(cohorts).astype(float)
    means = table.mean()
    summary = means.filter(regex="^(entered|all|width|false claim)")
    summary["width ratio"] = means["width"] / means["Wald width"]
    summary["odds ratios"] = means["true ratios covered"] / means["true ratios"] if means["true ratios"] else np.nan
    return summary


def main(output_directory: Path) -> None:
    print("Coverage of the risk given the entered values and given all predictors, overall and in the top decile.")
    with ProcessPoolExecutor() as pool:
        for title, truths in (("Development", DEVELOPMENT_TRUTHS), ("Evaluation", EVALUATION_TRUTHS)):
            summaries = {}
            for name, truth in truths.items():
                cohorts = list(pool.map(measure_cohort, [truth] * truth.cohort_count, range(truth.cohort_count)))
                summaries[f"{name}, {truth.cohort_count} × {truth.row_count:,} rows"] = summarize_cohorts(cohorts)
                if name == "rare factor":
                    median = np.median([cohort["rare odds ratio"] for cohort in cohorts])
                    print(f"A 2% indicator with odds ratio 8: median estimate {median:.2f}")
            print(f"{title} truths\n{pd.DataFrame(summaries).T.round(3).to_string()}")
