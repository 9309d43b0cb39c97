"""Time and memory at ten times the rows, and at ten times the grid."""

from pathlib import Path

from benchmarks.harness import SEARCH_ONLY, run_study, write_registry_table, write_small_table


def main(directory: Path) -> None:
    def create_study(data: dict, decay_count: int, ensemble: int) -> dict:
        decays = {"from": 3, "to": 30, "steps": decay_count}
        grid = {"hidden": [4], "weight_decay": decays, "ensemble": {"from": 1, "to": ensemble}}
        return {"data": data, "grid": grid, "training": {"iterations": 50, "tolerance": 0}} | SEARCH_ONLY

    pairs = {
        "18,362 rows": [
            create_study(write_registry_table(directory, row_count), 4, 4) for row_count in (18_362, 183_620)
        ],
        "8,000 candidates": [
            create_study(write_small_table(directory), decay_count, 16) for decay_count in (500, 5000)
        ],
    }
    for index, (name, studies) in enumerate(pairs.items()):
        usual, large = (run_study(directory / f"{index}-{size}", study) for size, study in enumerate(studies))
        print(f"{name}: {usual.seconds:.0f} s and {usual.peak_mb:.0f} MB. Ten times that takes", end=" ")
        print(f"{large.seconds / usual.seconds:.1f}× the time and {large.peak_mb / usual.peak_mb:.1f}× the memory.")
