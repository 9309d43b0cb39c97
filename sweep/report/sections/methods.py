"""The "Methods" section, generated from the study's settings."""

from collections.abc import Iterator

from sweep.config.study import Study
from sweep.evaluation.characteristics import CohortDescription
from sweep.evaluation.conclusions import EQUIVALENCE_MARGIN
from sweep.evaluation.labels import get_column_label, get_model_label
from sweep.formatting import format_list
from sweep.model.final_model import Model
from sweep.report.page import Page
from sweep.results.reader import ResultsFile

RANKINGS = {
    "backward": "backward elimination, retraining without each remaining variable at each step",
    "drop_one": "the validation AUC lost on retraining without each",
    "permutation": "the validation AUC lost on permuting each",
    "sensitivity": "the change in predicted risk over each one's range",
    "univariate": "their univariate p-values",
}
OPTIMIZERS = {"lbfgs": "L-BFGS", "cg": "conjugate gradients", "sgd": "stochastic gradient descent"}
ENCODINGS = {
    "rich": (
        "Numeric variables were blended with their normal scores, standardised, softly clipped and encoded "
        "piecewise linearly; categories as indicators."
    ),
    "plain": "Numeric variables and indicators of categories were standardised.",
    "range": "Numeric variables were scaled by their range, and categories entered as indicators.",
}


def add_methods_section(page: Page, results: ResultsFile, cohort: CohortDescription, model: Model) -> None:
    """Add a methods paragraph for a paper, and the checksum of the data."""
    study = results.study
    horizon = f" by time {study.data.horizon:g}" if study.data.horizon else ""
    page.add_section("Methods")
    page.add_text(
        f"We predicted {study.data.outcome}{horizon} from {cohort.variable_count} candidate variables "
        f"in {cohort.row_count:,} rows with {cohort.event_count:,} events.",
        *_describe_testing(study, len(results.folds) - 1),
        *_describe_preprocessing(study),
        _describe_training(study),
        *_describe_selection(study, len(results.grid)),
        *_describe_baselines(study),
        *_describe_inference(study),
        *_describe_final_model(model),
        f"We used sweep {results.versions['ann-sweep']} with seed {study.seed}.",
    )
    page.add_text(f"SHA-256 of the data: {results.data_sha256}")


def _describe_testing(study: Study, outer_count: int) -> Iterator[str]:
    folds = study.folds
    if study.data.horizon:
        yield "Censoring was handled by inverse probability weights."
    if folds.splits:
        design = f"{outer_count} random stratified splits, each testing {folds.test_share:.0%} of the rows"
    elif folds.by:
        design = f"nested cross-validation, leaving out each of the {outer_count} values of {folds.by} in turn"
    else:
        design = f"nested cross-validation with {outer_count} stratified outer folds"
    yield f"Performance was estimated by {design}."
    if folds.group:
        yield f"Rows with the same {folds.group} were never split."
    yield "All that follows was fitted on each training set alone."


def _describe_preprocessing(study: Study) -> Iterator[str]:
    data = study.data
    if data.impute == "regression":
        imputation = (
            "regression on the other numeric variables, the prevalence of a binary indicator, or the mode of a category"
        )
    elif data.impute == "multiple":
        imputation = "multiple draws given the other predictors"
    else:
        imputation = "the median or mode" if data.encoding == "rich" else "the mean or mode"
    indicator = ", with an indicator" if data.missing_flags else ""
    yield f"For training, missing values were imputed by {imputation}{indicator}."
    if data.log:
        yield f"{format_list(data.log)} entered as logarithms."
    if data.rare_levels:
        yield f"Levels with fewer than {data.rare_levels} rows were pooled."
    yield ENCODINGS[data.encoding]
    if study.variables.screen:
        yield f"Variables with a univariate p-value above {study.variables.screen} were screened out."


def _describe_training(study: Study) -> str:
    training = study.training
    if training.optimizer == "sgd":
        schedule = (
            f"in batches of {training.batch_rows} with momentum {training.momentum:g}, searching step size and epochs"
        )
        if training.early_stopping:
            schedule += f", and stopped early on {training.early_stopping:.0%} of the training rows"
    else:
        schedule = f"for at most {training.iterations} iterations"
    if training.restarts > 1:
        schedule += f", keeping the best of {training.restarts} random starts"
    return (
        f"Networks with {training.activation} units were trained on {training.loss.replace('_', ' ')} "
        f"with weight decay by {OPTIMIZERS[training.optimizer]} {schedule}."
    )


def _describe_selection(study: Study, candidate_count: int) -> Iterator[str]:
    repeated = f", repeated {study.folds.repeats} times," if study.folds.repeats > 1 else ""
    pruning = ", with pruning by racing" if study.grid.strategy == "race" else ""
    yield (
        f"Of {candidate_count:,} hyperparameter candidates (architecture, weight decay and ensemble size), "
        f"the one with the best mean {get_column_label(study.grid.metric)} in {study.folds.inner}-fold "
        f"cross-validation{repeated} was selected{pruning}."
    )
    if study.variables.method != "none":
        yield f"Variables were ranked by {RANKINGS[study.variables.method]},"
        yield "and the number to keep was chosen from the validation AUCs."
        if study.variables.keep:
            yield f"The model was forced to include {format_list(study.variables.keep)}."
    if study.calibration.recalibrate:
        yield "Risks were recalibrated from validation predictions."


def _describe_baselines(study: Study) -> Iterator[str]:
    if labels := [get_model_label(model).lower().replace("bayes", "Bayes") for model in study.rivals.models]:
        yield f"The baselines, on the same folds, were: {'; '.join(labels)}."


def _describe_inference(study: Study) -> Iterator[str]:
    folds = study.folds
    clustering = f", clustered by {folds.group}" if folds.group else ""
    yield (
        f"The test AUC is the mean over the {'splits' if folds.splits else 'outer folds'}. Its confidence interval "
        f"(on the logit scale) and paired differences used DeLong's variance{clustering}, inflated for the dependence "
        "between folds, with t quantiles."
    )
    yield f"A difference in AUC below {EQUIVALENCE_MARGIN} was the margin of equivalence."
    yield "Calibration was assessed by the ratio of observed to expected events and by the calibration slope."


def _describe_final_model(model: Model) -> Iterator[str]:
    settings = model.study.bootstrap
    if model.sampler is not None:  # format 1 had neither method
        yield "In prediction, the network's risk was averaged over draws of any missing values given the known ones."
        if model.study.calibration.recalibrate:
            yield "Rare indicators with a large effect under a spike-and-slab prior were re-estimated without decay."
    yield "The final model came from the same procedure on all rows."
    if model.posterior is not None:
        yield (
            f"Its {100 * settings.level:g}% confidence intervals came from the Laplace posterior of a Bayesian "
            "logistic model of the candidate variables, with splines and pairwise interactions, and were widened to "
            "contain the network's estimate. Odds ratios were tested by the Benjamini-Hochberg procedure."
        )
    elif model.bootstrap is not None:
        yield (
            f"Its resampling variability is the {100 * settings.level:g}% percentile interval of "
            f"{settings.samples:,} bootstrap replicates."
        )
