"""The inputs that every task of a run shares."""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sweep.config.base import suggest_name
from sweep.config.study import Study
from sweep.data.censoring import WEIGHTS_VERSION
from sweep.data.cohort import Cohort
from sweep.data.folds import TEST, Folds
from sweep.data.schema.cells import normalize_text
from sweep.errors import InputError
from sweep.workflow.seeds import create_generator
from sweep.workflow.splits import Split, SplitId

SPLIT_CACHE_BYTES = 300 * 2**20


@dataclass
class Context:
    """A study with its cohort and folds. `dataclasses.replace` gives a copy without the caches."""

    study: Study
    cohort: Cohort
    folds: Folds
    _splits: OrderedDict[tuple, Split] = field(default_factory=OrderedDict, repr=False, init=False)
    _digests: dict[tuple[int, bool], bytes] = field(default_factory=dict, repr=False, init=False)

    @property
    def all_variables(self) -> list[int]:
        """The indices of all candidate variables."""
        return list(range(len(self.cohort.variables)))

    @property
    def final(self) -> int:
        """The index after the last outer fold. It has no test rows, and produces the final model."""
        return self.folds.outer_count

    def list_inner_splits(self, outer: int) -> list[SplitId]:
        """Return the inner splits of outer fold `outer`, ordered by repeat."""
        settings = self.study.folds
        return [SplitId(outer, repeat, inner) for repeat in range(settings.repeats) for inner in range(settings.inner)]

    def get_split(self, split_id: SplitId, variables: Sequence[int]) -> Split:
        """Return a split from a least-recently-used cache, since elimination needs each one at every step."""
        key = (*split_id, *variables)
        if key not in self._splits:
            self._splits[key] = Split(self, split_id, list(variables))
            while (
                len(self._splits) > 1 and sum(split.byte_count for split in self._splits.values()) > SPLIT_CACHE_BYTES
            ):
                self._splits.popitem(last=False)
        self._splits.move_to_end(key)
        return self._splits[key]

    def find_variables(self, names: Sequence[str], key: str) -> list[int]:
        """Return the sorted indices of the variables `names`, which the study key `key` lists."""
        known_names = [variable.name for variable in self.cohort.variables]
        indices = {normalize_text(name): index for index, name in enumerate(known_names)}
        for name in names:
            if normalize_text(name) not in indices:
                raise InputError(f"{key} names '{name}', which is not a variable. {suggest_name(name, known_names)}")
        return sorted({indices[normalize_text(name)] for name in names})

    def create_generator(self, stream: int, *indices: int) -> np.random.Generator:
        """Return the random number generator of `stream` for `indices`, under the study's seed."""
        return create_generator(self.study.seed, stream, *indices)

    def hash_rows(self, outer: int, *, test: bool = False) -> bytes:
        """Return a digest of all that a task can read of the training (or `test`) rows of outer fold `outer`."""
        if (outer, test) not in self._digests:
            rows = np.flatnonzero((self.folds.inner[outer, 0] == TEST) == test)
            self._digests[outer, test] = _hash_cohort_rows(self.cohort, rows)
        return self._digests[outer, test]

    def hash_split(self, split_id: SplitId) -> bytes:
        """Return a digest of the data in a split. An inner split does not depend on the test rows."""
        if split_id.inner == TEST:
            held_out = self.hash_rows(split_id.outer, test=True)
        else:
            assignment = self.folds.inner[split_id.outer, split_id.repeat]
            held_out = np.packbits(assignment[assignment != TEST] == split_id.inner).tobytes()
        return hashlib.sha256(self.hash_rows(split_id.outer) + held_out).digest()


def _hash_cohort_rows(cohort: Cohort, rows: np.ndarray) -> bytes:
    # Names and levels enter results as labels. Display labels and units do not.
    schema = [(variable.name, variable.levels) for variable in cohort.variables]
    digest = hashlib.sha256(repr((schema, len(rows))).encode())
    if cohort.time is not None:
        digest.update(f"censoring weights {WEIGHTS_VERSION}".encode())
    groups = None if cohort.group is None else np.unique(cohort.group[rows], return_inverse=True)[1]
    follow_up = [None if column is None else column[rows] for column in (cohort.time, cohort.event, cohort.competing)]
    for column in (cohort.outcome[rows], groups, *follow_up):
        digest.update(b"absent" if column is None else column.astype(float).tobytes())
    for chunk in np.array_split(rows, 1 + len(rows) // 10_000):
        values = cohort.values[chunk]
        values[np.isnan(values)] = np.nan  # NaN has several bit patterns
        digest.update(values.tobytes())
    return digest.digest()
