"""A thread pool for per-column work. Arrow and NumPy release the global interpreter lock."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_MAX_THREADS = 4  # a study is often read on a shared login node


def map_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `function` to each of `items` concurrently, and return the results in order."""
    with ThreadPoolExecutor(min(_MAX_THREADS, os.process_cpu_count() or 1)) as executor:
        return list(executor.map(function, items))
