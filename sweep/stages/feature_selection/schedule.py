"""Which subset sizes elimination scores, and how many variables each backward step re-evaluates."""

from dataclasses import dataclass

from sweep.config.variables import VariableSettings

MAX_SIZE_ALWAYS_EVALUATED = 15  # the last steps decide the top of the ranking, and cost little
FULL_EVALUATION_FRACTION = 2 / 3


def get_next_size(size: int, forced_count: int, step: float) -> int:
    """Return the size after one step from `size`. No step skips `forced_count`."""
    minimum = forced_count if size > forced_count > 0 else 1
    return max(minimum, size - max(1, int(step if step >= 1 else step * size)))


def list_subset_sizes(variable_count: int, forced_count: int, step: float) -> list[int]:
    """Return the sizes to score, from `variable_count` down to 1."""
    sizes = [variable_count]
    while sizes[-1] > 1:
        sizes.append(get_next_size(sizes[-1], forced_count, step))
    return sizes


@dataclass
class LazySchedule:
    """Removing one variable changes the others' importance little, so most steps re-evaluate only the least important.

    All are evaluated at the first step, whenever a third have been removed since, and once few remain.
    """

    settings: VariableSettings
    _last_full_size: float = float("inf")

    def count_evaluated(self, size: int, drop_count: int) -> int:
        """Return how many of `size` variables to evaluate in a step that drops `drop_count`. Call it once per step."""
        candidates = self.settings.candidates
        is_stale = size <= FULL_EVALUATION_FRACTION * self._last_full_size
        if candidates == "all" or is_stale or size <= MAX_SIZE_ALWAYS_EVALUATED:
            self._last_full_size = size
            return size
        return min(size, candidates + 2 * (drop_count - 1))
