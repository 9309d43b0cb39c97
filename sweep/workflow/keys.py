"""The key of a result: a digest of the data, settings, arguments and algorithm that it depends on, and no more."""

import hashlib
from functools import reduce
from typing import Any, NamedTuple

from sweep.config.encoding import EncodingSettings
from sweep.records import to_dict
from sweep.workflow.context import Context
from sweep.workflow.serialization import serialize
from sweep.workflow.splits import SplitId
from sweep.workflow.tasks import Arguments, TaskType

KEY_BYTES, SCOPE_BYTES = 16, 8
# Every task reads these through its split: they determine the row order, the inputs and the sample weights.
SPLIT_SETTINGS = (
    "seed",
    "data.horizon",
    "training.optimizer",
    "training.early_stopping",
    *(f"data.{name}" for name in EncodingSettings.model_fields),
)


class ResultKey(NamedTuple):
    """A result's key, the digest of its outer fold's training rows, and its serialized arguments."""

    key: bytes
    scope: bytes
    arguments: bytes


class KeyBuilder:
    """Computes the result keys of one context."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._settings = context.study.to_dict()
        # Of a column's settings only this one acts after the table is read.
        columns = context.study.data.columns.items()
        self._settings["data"]["columns"] = {
            name: column.missing_flag for name, column in columns if column.missing_flag is not None
        }
        self._prefixes: dict[tuple[str, SplitId], tuple[bytes, bytes]] = {}

    def compute_key[A: Arguments](self, task_type: TaskType[A, Any], arguments: A) -> ResultKey:
        """Return the key of `task_type` applied to `arguments`."""
        cache_key = (task_type.identifier, arguments.split)
        if cache_key not in self._prefixes:
            self._prefixes[cache_key] = self._compute_prefix(task_type, arguments.split)
        prefix, scope = self._prefixes[cache_key]
        content = serialize(_sort_keys(to_dict(arguments)))
        return ResultKey(hashlib.sha256(prefix + content).digest()[:KEY_BYTES], scope, content)

    def _compute_prefix(self, task_type: TaskType[Any, Any], split_id: SplitId) -> tuple[bytes, bytes]:
        paths = {*SPLIT_SETTINGS, *task_type.settings}
        settings = {path: reduce(dict.__getitem__, path.split("."), self._settings) for path in paths}
        dependencies = [
            task_type.identifier,
            task_type.version,
            _sort_keys(settings),
            self._context.hash_split(split_id),
        ]
        return hashlib.sha256(serialize(dependencies)).digest(), compute_scope(self._context, split_id.outer)


def compute_scope(context: Context, outer: int) -> bytes:
    """Return the digest that marks a result as computed from the training rows of outer fold `outer`."""
    return context.hash_rows(outer)[:SCOPE_BYTES]


def _sort_keys(values: dict[str, Any]) -> dict[str, Any]:
    """Make the serialized form independent of the order in which fields are declared."""
    return {name: _sort_keys(value) if type(value) is dict else value for name, value in sorted(values.items())}
