"""From a run's stored results to its output files: `results.h5`, `model.h5` and the report."""

from dataclasses import replace

from threadpoolctl import threadpool_limits

from sweep.config.study import Study
from sweep.errors import InputError
from sweep.execution.coordinator import Coordinator
from sweep.model.final_model import Model
from sweep.stages.pipeline import Pipeline
from sweep.storage.job_records import snapshot_core_hours
from sweep.storage.partial_report import write_partial_report
from sweep.storage.reuse import list_reused_runs, load_index
from sweep.storage.run_directory import RESULT_FILES, RunDirectory
from sweep.storage.snapshot import load_context
from sweep.workflow.combinators import Workflow
from sweep.workflow.context import Context
from sweep.workflow.replay import Replay, Usage
from sweep.workflow.stage import FoldResults


def create_coordinator(run: RunDirectory, context: Context) -> Coordinator[list[FoldResults] | None]:
    """Return the coordinator of the study. If the run has intact results it has no work, and its result is None."""
    pipeline = Pipeline(context)

    def run_unless_finished() -> Workflow[list[FoldResults] | None]:
        return None if run.has_intact_results() else (yield from pipeline.run())

    return Coordinator(run, context, run_unless_finished(), pipeline.estimate_total_cost)


def finalize_outputs(run: RunDirectory, context: Context, folds: list[FoldResults] | None) -> None:
    """Write whichever outputs are missing, corrupt or outdated. `folds` is the result of `create_coordinator`."""
    if folds is not None or not run.has_current_outputs(context.study.report.model_dump()):
        _write_outputs(run, context, folds)


def rebuild_report(run: RunDirectory) -> list[str]:
    """Write the report of `run` again, and return the opening sentences if it is partial, otherwise none.

    Corrupt results of a finished run are first restored from the checkpoints.
    """
    if run.is_unfinished():
        conclusions = _write_partial_report(run)
        if not run.is_complete():  # otherwise the run finished meanwhile, and its report must not stay replaced
            return conclusions
    context, folds = load_context(run), None
    if not run.has_intact_results():
        replay = Replay(context, Pipeline(context).run(), load_index(run, context))
        if not replay.resolve():
            raise InputError(
                f"{' or '.join(RESULT_FILES)} of {run.path} is missing or damaged, and the checkpoints cannot restore "
                "it without training. Run the same study again."
            )
        folds = replay.result
    _write_outputs(run, context, folds)
    return []


def _write_partial_report(run: RunDirectory) -> list[str]:
    from sweep.evaluation.partial import evaluate_partial_run
    from sweep.report.partial import compose_partial_page
    from sweep.results.partial import serialize_partial_results
    from sweep.results.reader import ResultsFile

    evaluation = evaluate_partial_run(ResultsFile(run.path, serialize_partial_results(run)), list_reused_runs(run))
    html = compose_partial_page(evaluation).render_files()["report.html"]
    if run.is_unfinished():
        write_partial_report(run.path / "report.html", html)
    return evaluation.conclusions


def _write_outputs(run: RunDirectory, context: Context, folds: list[FoldResults] | None) -> None:
    from sweep.evaluation.cross_validation import attach_test_performance
    from sweep.evaluation.run import evaluate_run
    from sweep.report.build import render_run_report
    from sweep.results.reader import ResultsFile
    from sweep.results.writer import serialize_results

    with threadpool_limits(1):
        if folds is None:
            model, files = _read_results(run, context.study)
        else:
            content = serialize_results(context, folds, (run.read_header() or {})["data_sha256"])
            model = attach_test_performance(folds[-1].get(Model), ResultsFile(run.path, content), context.cohort)
            files = {"results.h5": content, "model.h5": model.to_bytes()}
        results = ResultsFile(run.path, files["results.h5"])
        evaluation = evaluate_run(results, model, context.cohort, list_reused_runs(run))
        files |= render_run_report(evaluation, snapshot_core_hours(run))
    run.write_outputs(files, context.study.report.model_dump())


def _read_results(run: RunDirectory, study: Study) -> tuple[Model, dict[str, bytes]]:
    """Return the stored model and result files, with the study's `[report]` table if that has changed."""
    from sweep.results.writer import replace_report_settings

    model, files = Model.load(run.path), {name: (run.path / name).read_bytes() for name in RESULT_FILES}
    if model.study.report == study.report:
        return model, files
    model = replace(model, study=model.study.model_copy(update={"report": study.report}))
    return model, {"results.h5": replace_report_settings(files["results.h5"], study), "model.h5": model.to_bytes()}


def describe_reuse(run: RunDirectory, context: Context) -> list[str]:
    """Return lines that say how much of the work so far other runs supplied, or none if no run was reused."""
    if not (names := sorted({source.name for source in list_reused_runs(run)})):
        return []
    replay = Replay(context, Pipeline(context).run(), load_index(run, context))
    replay.resolve()
    return [describe_usage(replay.usage, names)]


def describe_usage(usage: Usage, names: list[str]) -> str:
    """Return a sentence on the results that were reused from the runs `names`."""
    stages = ", ".join(f"{stage} {count:,} of {usage.requested[stage]:,}" for stage, count in usage.reused.items())
    fraction = usage.reused.total() / max(usage.requested.total(), 1)
    return (
        f"Reused {usage.reused.total():,} of {usage.requested.total():,} known results ({fraction:.0%}) from "
        f"{', '.join(names)}{f': {stages}' if stages else ''}."
    )
