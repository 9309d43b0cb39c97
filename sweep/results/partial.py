"""The search so far of an unfinished run. It reads checkpoints, changes nothing, and holds no test score."""

from sweep.results.schema import UNDECIDED
from sweep.stages.pipeline import Pipeline
from sweep.stages.predictions import export_rows
from sweep.stages.search.selection import BEST_CANDIDATE, SearchResult, export_scores
from sweep.storage.reuse import load_index
from sweep.storage.run_directory import RunDirectory
from sweep.storage.snapshot import load_context
from sweep.workflow.context import Context
from sweep.workflow.replay import Replay


def read_searches(run: RunDirectory, context: Context) -> list[SearchResult]:
    """Return each outer fold's search as far as it is saved, with the final model's last."""
    pipeline = Pipeline(context)
    replay: Replay[object] = Replay(context, pipeline.run_searches(), load_index(run, context))
    replay.resolve()
    return [pipeline.get_search(outer).get_partial_result(replay) for outer in range(context.final + 1)]


def serialize_partial_results(run: RunDirectory) -> bytes:
    """Return an HDF5 file with the `grid`, `rows` and `search` datasets of `results.h5`."""
    from sweep.results.writer import serialize_datasets

    context = load_context(run)
    searches, header = read_searches(run, context), run.read_header() or {}
    best = [search.best_index if search.is_finished else UNDECIDED for search in searches]
    datasets = [*export_rows(context), *export_scores(context, searches), *BEST_CANDIDATE.fill_by_fold(context, best)]
    return serialize_datasets(context.study, datasets, header["data_sha256"])
