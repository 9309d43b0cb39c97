"""Results in memory, by key. The first result that is added for a key, or for an item, stands."""

from collections.abc import Iterable
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sweep.workflow.serialization import deserialize


class Entry(NamedTuple):
    """One task's stored result. `key`, `scope` and `items` are the task's; `result` is serialized."""

    key: bytes
    scope: bytes
    items: np.ndarray | None
    result: bytes


class Location(NamedTuple):
    """Where a result is: its entry, its row there if itemized, and whether it came from another run."""

    entry: Entry
    row: int
    is_reused: bool


class ResultIndex:
    """Looks up results by key, and itemized results by key and item."""

    def __init__(self) -> None:
        self._entries: dict[bytes, list[tuple[Entry, bool]]] = {}

    def add(self, entries: Iterable[Entry], *, is_reused: bool = False) -> None:
        """Index `entries` after those already added."""
        for entry in entries:
            self._entries.setdefault(entry.key, []).append((entry, is_reused))

    def locate(self, key: bytes, items: np.ndarray | None) -> list[Location | None]:
        """Return the location of each row of `items`, None where it is missing. Without items the list has one."""
        entries = self._entries.get(key)
        if entries is None:
            return [None] * (1 if items is None else len(items))
        if items is None:
            return [Location(entries[0][0], 0, entries[0][1])]
        locations: dict[bytes, Location] = {}
        for entry, is_reused in reversed(entries):
            assert entry.items is not None
            for row, item in enumerate(_split_rows(entry.items)):
                locations[item] = Location(entry, row, is_reused)
        return [locations.get(item) for item in _split_rows(items)]

    def contains(self, entry: Entry) -> bool:
        """Return whether every result of `entry` is already indexed."""
        return None not in self.locate(entry.key, entry.items)


def assemble_rows(locations: list[Location]) -> dict[str, Any]:
    """Return the fields of an itemized result, with one row per location."""
    offsets: dict[int, int] = {}
    results, row_count = [], 0
    for entry, _, _ in locations:
        if id(entry) not in offsets:
            assert entry.items is not None
            offsets[id(entry)] = row_count
            results.append(deserialize(entry.result))
            row_count += len(entry.items)
    rows = [offsets[id(location.entry)] + location.row for location in locations]
    return {name: _take_rows([result[name] for result in results], rows) for name in results[0]}


def _take_rows(parts: list[Any], rows: list[int]) -> Any:
    """Concatenate `parts`, which are arrays or lists, and select `rows`."""
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)[rows]
    values = list(chain.from_iterable(parts))
    return [values[row] for row in rows]


def _split_rows(items: np.ndarray) -> list[bytes]:
    rows = np.ascontiguousarray(items).reshape(len(items), -1)
    opaque_rows: np.ndarray = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))
    return opaque_rows.ravel().tolist()
