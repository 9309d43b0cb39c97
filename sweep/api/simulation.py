"""Writes the synthetic registry to files."""

import filecmp
import shutil
import tempfile
from functools import partial
from pathlib import Path

from sweep.api.output_files import open_output, require_replaceable
from sweep.data.simulate import simulate_registry
from sweep.errors import InputError


def write_simulation(output: Path, row_count: int, seed: int, truth: Path | None = None) -> int:
    """Write a registry of `row_count` rows to `output`, and the true risks to `truth`. Return the event count.

    Raises InputError, before writing either file, if one exists with other content.
    """
    if truth is not None and truth.resolve() == output.resolve():
        raise InputError(f"-o and --truth are both {output}. Name two files.")
    if directories := [path for path in (output, truth) if path is not None and path.is_dir()]:
        raise InputError(f"{directories[0]} is a directory. Name a file.")
    table, true_risk = simulate_registry(row_count, seed)
    frames = {output: table}
    if truth is not None:
        frames[truth] = table[[]].assign(true_risk=true_risk)
    with tempfile.TemporaryDirectory() as directory:
        # Each keeps its file name, from which pandas infers the compression.
        staged_paths = {path: Path(directory, str(index), path.name) for index, path in enumerate(frames)}
        for path, staged_path in staged_paths.items():
            staged_path.parent.mkdir()
            frames[path].to_csv(staged_path, index=False)
            require_replaceable(path, partial(filecmp.cmp, staged_path, shallow=False), "this simulation")
        for path, staged_path in staged_paths.items():
            with staged_path.open("rb") as source, open_output(path) as file:
                shutil.copyfileobj(source, file.buffer)
    return int(table["died"].sum())
