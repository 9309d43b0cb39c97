"""A simulation of the paper-sized study under `sweep submit`, from submission to the report.

The batches are those of the real pipeline, and the real planner sizes every request and chunk. Queue waits and task
durations are drawn at random, and the validation scores that steer the study are synthetic.
"""

import heapq
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness import create_context, write_registry_table
from benchmarks.paper import GRID
from sweep.execution.backends.slurm.sizing import RequestSizer, plan_array_change
from sweep.execution.backends.slurm.supervisor import ARRAY_INTERVAL
from sweep.records import from_dict, to_dict
from sweep.stages.feature_selection.retraining import SubsetScores
from sweep.stages.pipeline import Pipeline
from sweep.stages.search.scoring import SearchScores
from sweep.workflow.context import Context
from sweep.workflow.replay import Replay
from sweep.workflow.result_index import Entry, ResultIndex
from sweep.workflow.serialization import deserialize, serialize
from sweep.workflow.tasks import TASK_TYPES, Task, dispatch_task

JOB_COUNT, CPU_COUNT, REPLICATE_COUNT = 125, 8, 1750
MEAN_WAIT, SEED_COUNT = 600, 50
DURATION_SIGMA = 0.3  # of the logarithm of a task's duration over its estimate
START_SECONDS, COMMIT_SECONDS, REPORT_SECONDS = 5.0, 0.1, 30.0
BEST_UNITS, BEST_DECAY = 14, 10.0  # the peak of the synthetic validation AUC


def list_batch_costs(context: Context) -> list[np.ndarray]:
    """Return the estimated seconds of each batch's tasks. Only stages with few tasks are run, for two iterations."""
    training = context.study.training.model_copy(update={"iterations": 2})
    quick_context = Context(context.study.model_copy(update={"training": training}), context.cohort, context.folds)
    replay, generator = Replay(context, Pipeline(context).run(), ResultIndex()), np.random.default_rng(0)
    batches, replicate = [], None
    while tasks := replay.advance():
        batches.append(np.array([task.cost for task in tasks]))
        for task in tasks:
            if task.kind in ("search", "eliminate"):
                result = serialize(to_dict(synthesize_scores(task, generator)))
            elif task.kind == "bootstrap":
                replicate = replicate or deserialize(dispatch_task(quick_context, task._replace(items=task.items[:1])))
                result = serialize({name: rows.repeat(len(task.items), axis=0) for name, rows in replicate.items()})
            else:
                result = dispatch_task(quick_context, task)
            replay.index.add([Entry(task.key, task.scope, task.items, result)])
    return batches


def synthesize_scores(task: Task, generator: np.random.Generator) -> SearchScores | SubsetScores:
    arguments = from_dict(TASK_TYPES[task.kind].argument_type, deserialize(task.arguments))
    if task.kind == "eliminate":
        importance = 0.02 / (1 + np.arange(task.items.shape[1]))
        auc = 0.7 + task.items @ importance + generator.normal(0, 0.001, len(task.items))
        weights = [arguments.weights if (mask == arguments.active).all() else None for mask in task.items]
        return SubsetScores(auc, 1 - auc, weights)
    distance = np.log(task.items[:, :1] / BEST_DECAY) ** 2 + np.log(arguments.hidden[0] / BEST_UNITS) ** 2
    auc = 0.8 - 0.005 * distance - 0.005 / np.array(arguments.member_counts)
    auc = (auc + generator.normal(0, 0.003, auc.shape)).astype(np.float32)
    return SearchScores(auc, 1 - auc, np.ones_like(auc), np.ones_like(auc))


@dataclass
class SimulatedJob:
    """A job that starts at `start_time`. `free_times` is a heap of the times at which its workers become free."""

    start_time: float
    free_times: list[float] = field(init=False)

    def __post_init__(self) -> None:
        self.free_times = [self.start_time + START_SECONDS] * CPU_COUNT

    def run_tasks(self, durations: np.ndarray) -> None:
        for duration in durations:
            heapq.heapreplace(self.free_times, self.free_times[0] + duration)

    def wait_until(self, time: float) -> None:
        self.free_times = [max(time, *self.free_times)] * CPU_COUNT


class Simulation:
    """One run. With `use_elements` false it is a single job, under the same first wait and task durations."""

    def __init__(self, sizer: RequestSizer, seed: int, use_elements: bool) -> None:
        self.sizer, self.use_elements = sizer, use_elements
        self.wait_generator, self.duration_generator = np.random.default_rng(seed).spawn(2)
        self.coordinator = SimulatedJob(self.wait_generator.exponential(MEAN_WAIT))
        self.elements: list[SimulatedJob] = []
        self.element_seconds: list[float] = []
        self.busy_seconds = 0.0

    def run_study(self, batches: list[np.ndarray]) -> float:
        """Return the seconds from submission to the report."""
        time = 0.0  # the login node submits the first array
        for costs in batches:
            durations = costs * self.duration_generator.lognormal(-(DURATION_SIGMA**2) / 2, DURATION_SIGMA, len(costs))
            self.busy_seconds += durations.sum()
            if self.use_elements and self.sizer.count_elements(costs.sum(), len(costs)):
                self.share_batch(time, costs, durations)
            else:
                self.elements.clear()
                self.coordinator.run_tasks(durations)
            time = max(self.coordinator.free_times) + COMMIT_SECONDS
            self.coordinator.wait_until(time)
        return time + REPORT_SECONDS

    def share_batch(self, query_time: float, costs: np.ndarray, durations: np.ndarray) -> None:
        chunks = self.sizer.split_into_chunks(dict(enumerate(costs)))
        unclaimed_seconds, unclaimed_count, claim_time = costs.sum(), len(costs), query_time
        while chunks:
            job = min([self.coordinator, *self.elements], key=lambda job: job.free_times[0])
            claim_time = job.free_times[0]
            if query_time <= claim_time:
                self.reconcile_elements(query_time, self.sizer.count_elements(unclaimed_seconds, unclaimed_count))
                query_time = max(query_time + ARRAY_INTERVAL, self.coordinator.start_time + START_SECONDS)
                continue
            chunk = chunks.pop(0)
            job.run_tasks(durations[chunk])
            unclaimed_seconds, unclaimed_count = unclaimed_seconds - costs[chunk].sum(), unclaimed_count - len(chunk)
        started = [job for job in self.elements if job.start_time <= claim_time]
        end_time = max(max(job.free_times) for job in (self.coordinator, *started))
        # An element that starts before the coordinator job has moved on finds no chunk, and exits.
        for job in [job for job in self.elements if job.start_time <= end_time]:
            self.element_seconds.append(max(job.free_times) - job.start_time)
            self.elements.remove(job)
        self.coordinator.wait_until(end_time)

    def reconcile_elements(self, time: float, required_count: int) -> None:
        running = [job for job in self.elements if job.start_time <= time]
        change = plan_array_change(required_count, len(running), len(self.elements) - len(running))
        if change < 0:
            self.elements = running
        self.elements += [SimulatedJob(time + self.wait_generator.exponential(MEAN_WAIT)) for _ in range(change)]


def print_simulation(sizer: RequestSizer, batches: list[np.ndarray]) -> None:
    rows, element_seconds = [], []
    for seed in range(SEED_COUNT):
        simulation = Simulation(sizer, seed, use_elements=True)
        end_time = simulation.run_study(batches)
        allocated_seconds = end_time - simulation.coordinator.start_time + sum(simulation.element_seconds)
        single_job_time = Simulation(sizer, seed, use_elements=False).run_study(batches)
        rows.append((end_time, single_job_time, simulation.busy_seconds / CPU_COUNT / allocated_seconds))
        element_seconds += simulation.element_seconds
    end_times, single_job_times, busy_fractions = np.transpose(rows)
    print(f"  {sum(map(sum, batches)) / 3600:.1f} core-hours, {sum(map(len, batches)):,} tasks, {len(batches)} batches")
    print(
        f"  Mean time to the report: {end_times.mean() / 60:.1f} min; one job: {single_job_times.mean() / 60:.1f} min; "
        f"largest ratio {(end_times / single_job_times).max():.3f}"
    )
    median = f"{np.median(element_seconds) / 60:.1f} min" if element_seconds else "none"
    print(f"  Elements started per run: {len(element_seconds) / SEED_COUNT:.1f}; median duration: {median}")
    print(f"  Allocated cores busy: {busy_fractions.mean():.1%} (least {busy_fractions.min():.1%})", flush=True)


def main(directory: Path) -> None:
    study = {
        "data": write_registry_table(directory),
        "bootstrap": {"samples": REPLICATE_COUNT},
        "slurm": {"jobs": JOB_COUNT, "cpus": CPU_COUNT},
    }
    print(f"Simulation: exponential queue waits with a mean of {MEAN_WAIT // 60} min, {SEED_COUNT} seeds")
    for label, strategy, repeats in (("Raced, 6 repeats", "race", 6), ("Exhaustive", "exhaustive", 1)):
        context = create_context(study | {"grid": GRID | {"strategy": strategy}, "folds": {"repeats": repeats}})
        print(label)
        print_simulation(RequestSizer.from_context(context), list_batch_costs(context))
