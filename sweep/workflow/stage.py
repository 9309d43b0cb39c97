"""What a stage declares besides its tasks: its cost estimate and its datasets in `results.h5`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sweep.workflow.context import Context
from sweep.workflow.costs import CostModel
from sweep.workflow.grid import Candidate


class Dataset(NamedTuple):
    """A dataset of `results.h5`. `axes` names its dimensions, separated by spaces; `{name}` in `path` is variable."""

    path: str
    axes: str = ""

    def fill(self, values: Any, name: str = "", /, **attributes: Any) -> DatasetValue:
        """Return this dataset with its `values` and HDF5 `attributes`. `name` replaces `{name}` in the path."""
        link_name = name.replace("/", "∕")  # a slash would create a group
        link_name = "․" if link_name == "." else link_name  # a dot names the group itself
        return DatasetValue(self.path.format(name=link_name), self.axes.split(), values, attributes)

    def fill_by_fold(self, context: Context, values: Sequence[Any], **attributes: Any) -> Iterator[DatasetValue]:
        """Yield the outer folds' `values`, stacked on a leading axis, and the last value under `final/`."""
        prefix, axis = ("splits/", "split") if context.study.folds.splits else ("", "outer")
        yield Dataset(prefix + self.path, f"{axis} {self.axes}").fill(values[:-1], **attributes)
        yield Dataset(f"final/{self.path}", self.axes).fill(values[-1], **attributes)


class DatasetValue(NamedTuple):
    """The content of one dataset."""

    path: str
    axes: list[str]
    values: Any
    attributes: dict[str, Any]


@dataclass
class FoldResults:
    """The results of one outer fold's stages, by their type, and each model's (test row,) risks by name."""

    test_risks: dict[str, np.ndarray] = field(default_factory=dict)
    _results: dict[type, Any] = field(default_factory=dict)

    def add(self, result: object) -> None:
        """Store a stage's result."""
        self._results[type(result)] = result

    def get[T](self, result_type: type[T]) -> T:
        """Return the stage result of type `result_type`. Raises KeyError if that stage did not run."""
        return self._results[result_type]


@dataclass(frozen=True)
class Stage:
    """A step of the procedure.

    `estimate_cost` gives one outer fold's core-seconds if the given candidate is the best. `export_datasets` takes
    the results of every outer fold, with the final model's last.
    """

    name: str
    estimate_cost: Callable[[CostModel, Candidate], float]
    export_datasets: Callable[[Context, list[FoldResults]], Iterable[DatasetValue]] = lambda *_: ()


def scatter_test_rows(context: Context, values_by_fold: Sequence[np.ndarray]) -> np.ndarray:
    """Return (outer fold, row) from each outer fold's (test row,) values, with NaN where a row is not tested."""
    scattered = np.full(context.folds.test.shape, np.nan)
    scattered[context.folds.test] = np.concatenate(values_by_fold)
    return scattered
