"""How much work a run's checkpoints hold. Their headers are enough to know it."""

from collections import Counter
from dataclasses import dataclass, field, fields
from typing import Any

PRIOR_SECONDS = 0.5  # pulls the cost scale factor towards 1 while little has run


@dataclass
class ProgressCounters:
    """Task counts, estimated costs and measured worker time, all in core-seconds."""

    tasks_done: int = 0
    tasks_known: int = 0
    cost_done: float = 0.0
    cost_known: float = 0.0
    seconds: float = 0.0  # that workers spent on `cost_done`
    by_attempt: Counter[int] = field(default_factory=Counter)  # tasks run, by attempt number

    def __add__(self, other: ProgressCounters) -> ProgressCounters:
        return ProgressCounters(*(getattr(self, item.name) + getattr(other, item.name) for item in fields(self)))

    def to_header(self) -> dict[str, Any]:
        """Return the counters under their stored names."""
        return {
            "tasks_done": self.tasks_done,
            "tasks_known": self.tasks_known,
            "cost_done": self.cost_done,
            "cost_known": self.cost_known,
            "seconds": self.seconds,
            "by_attempt": dict(self.by_attempt),
        }

    @classmethod
    def from_header(cls, header: dict[str, Any]) -> ProgressCounters:
        """Invert `to_header`."""
        totals = (header[name] for name in ("tasks_done", "tasks_known", "cost_done", "cost_known", "seconds"))
        return cls(*totals, by_attempt=Counter(header["by_attempt"]))  # type: ignore[misc]

    @classmethod
    def from_parts(cls, manifest: dict[str, Any] | None, parts: list[dict[str, Any]]) -> ProgressCounters:
        """Sum the headers of a pending batch's `parts`. Without its `manifest`, only finished tasks are known."""
        by_attempt: Counter[int] = Counter()
        for part in parts:
            by_attempt[part["attempt"]] += len(part["tasks"])
        done_count = len({index for part in parts for index in part["tasks"]})
        unique_fraction = done_count / max(by_attempt.total(), 1)  # a task may have run twice
        cost, seconds = (unique_fraction * sum(part[name] for part in parts) for name in ("cost", "seconds"))
        known = manifest or {"tasks": done_count, "cost": cost}
        return cls(done_count, known["tasks"], cost, known["cost"], seconds, by_attempt)

    @property
    def cost_scale_factor(self) -> float:
        """Measured seconds per estimated second."""
        return (self.seconds + PRIOR_SECONDS) / (self.cost_done + PRIOR_SECONDS)

    def estimate_seconds_left(self, expected_cost: float, worker_count: int) -> float:
        """Return the wall-clock seconds until `expected_cost` is done on `worker_count` workers."""
        remaining_cost = max(0.0, max(expected_cost, self.cost_known) - self.cost_done)
        return remaining_cost * self.cost_scale_factor / max(worker_count, 1)


@dataclass(frozen=True)
class StoredProgress:
    """A run's counters, with the stage and the expected total cost of its pending batch, if it has one."""

    counters: ProgressCounters
    stage: str | None = None
    expected_cost: float | None = None
