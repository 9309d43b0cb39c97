"""External validation of a frozen model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from sweep.api.training_run import is_run_directory, load_training_context
from sweep.config.base import parse_settings
from sweep.config.data import DataSettings, ReadSettings
from sweep.data.cohort import Cohort
from sweep.data.read_options import resolve_read_options
from sweep.data.validation_table import ValidationTable
from sweep.errors import InputError
from sweep.evaluation.cross_validation import attach_test_performance
from sweep.evaluation.overlap import Overlap, describe_overlap, measure_overlap
from sweep.evaluation.validation import evaluate_validation
from sweep.model.checks.table import Finding, TableCheck
from sweep.model.final_model import Model
from sweep.results.reader import ResultsFile
from sweep.storage.outputs import write_outputs

OVERLAP_NOT_CHECKED = (
    "Overlap with the training rows was not checked, because a model file holds none of them. To check it, give the "
    "run as MODEL or with --training-run."
)


def validate(
    model: Model | str | Path,
    table: str | Path | pd.DataFrame,
    output: str | Path | None = None,
    *,
    training_run: str | Path | None = None,
    **data_options: Any,
) -> dict[str, Any]:
    """Evaluate a frozen model on another cohort, and return the content of `summary.json`.

    Args:
        model: A `Model`, a `model.h5` or a run.
        table: The cohort, with the model's variables and the outcome. Rows with an invalid value are excluded.
        output: The directory for the report. If None, nothing is written.
        training_run: The run whose training rows are looked for in `table`. By default `model`, if that is a run.
        data_options: Keys of `[data]` that differ from the study's, such as `outcome` or `decimal`.

    Raises:
        InputError: If a column or the outcome is in another unit or coding, or `output` holds conflicting files.
    """
    return validate_model(model, table, output, training_run, data_options)


def validate_model(
    model: Model | str | Path,
    table: str | Path | pd.DataFrame,
    output: str | Path | None,
    training_run: str | Path | None,
    data_options: dict[str, Any],
) -> dict[str, Any]:
    """Run `validate` with `data_options` as a dictionary, whose keys then cannot collide with a parameter."""
    if output is not None and is_run_directory(Path(output)):
        raise InputError(f"{output} is a run, whose report would be replaced. Name another directory with -o.")
    if not isinstance(model, Model):
        if training_run is None and is_run_directory(Path(model)):
            training_run = model
        model = Model.load(model)
    source = Path(table) if isinstance(table, str) else table
    data = _resolve_data_settings(model, source, data_options)
    validation_table = ValidationTable(source, model.variables, data)
    cohort, findings = _read_checked_cohort(model, validation_table, data)
    if training_run is None:
        findings.insert(0, Finding(OVERLAP_NOT_CHECKED, is_problem=False))
    else:
        training = load_training_context(model, Path(training_run)).cohort
        findings.insert(0, describe_overlap(_measure_overlaps(training, validation_table, cohort)))
        if model.test_performance is None:
            model = attach_test_performance(model, ResultsFile(training_run), training)

    name = source.name if isinstance(source, Path) else "the table"
    evaluation = evaluate_validation(model, cohort, name, data.horizon, findings)
    if output is not None:
        from sweep.report.validation import compose_validation_page

        write_outputs(Path(output), compose_validation_page(evaluation).render_files())
    return evaluation.summary


def _resolve_data_settings(model: Model, table: Path | pd.DataFrame, data_options: dict[str, Any]) -> DataSettings:
    """Return the study's `[data]` for `table`: its read options resolved, and `data_options` applied."""
    study = model.study.data
    rules = study.model_dump(exclude=set(ReadSettings.model_fields))
    if "positive" in data_options:
        rules["negative"] = None
    elif study.positive is not None and study.negative is None and model.negative_values:
        rules["negative"] = list(model.negative_values)  # so that a value that training did not have is rejected
    data = parse_settings(DataSettings, rules | data_options, "The options")
    given = ReadSettings(**{key: getattr(data, key) for key in ReadSettings.model_fields})
    options = resolve_read_options(table, given, study, [variable.name for variable in model.variables])
    return data.model_copy(update=dict(options))


def _read_checked_cohort(model: Model, table: ValidationTable, data: DataSettings) -> tuple[Cohort, list[Finding]]:
    """Return the rows of `table` that `model` can use, and the findings of the checks."""
    check = TableCheck(model, data)
    rows = check.check_rows([table.read_variable(variable) for variable in model.variables])
    check.reject_mismatches()
    findings = [Finding(problem, is_problem=True) for problem in table.problems] + check.list_findings()
    if invalid_count := int((~rows.is_valid).sum()):
        findings.append(Finding(f"{invalid_count:,} row(s) with an invalid value are excluded.", is_problem=True))
    cohort = table.build_cohort(rows.values, rows.is_valid, model.study.folds.group or data.id)
    return cohort, findings


def _measure_overlaps(training: Cohort, table: ValidationTable, cohort: Cohort) -> list[Overlap]:
    """Compare rows by the model's variables, and by every variable of the run that `table` has.

    The second comparison has fewer chance matches, but an unchecked column may be in another coding.
    """
    model_columns = dict(zip(cohort.variables, cohort.values.T, strict=True))
    all_columns = dict(model_columns)
    for variable in training.variables:
        if variable not in all_columns and table.source.has_column(variable.name):
            with suppress(InputError):
                all_columns[variable] = table.read_variable(variable).values
    overlaps = []
    for columns in (model_columns, all_columns):
        indices = [training.variables.index(variable) for variable in columns]
        values = np.column_stack(list(columns.values()))
        overlaps.append(measure_overlap(training.values[:, indices], training.group, values))
    return overlaps
