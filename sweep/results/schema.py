"""The schema of `results.h5`. Each dataset is declared once, as a `Dataset` of the stage that produces it."""

from sweep.stages.search.selection import ScoreStatus

__all__ = ["FORMAT_VERSION", "UNDECIDED", "ScoreStatus"]

FORMAT_VERSION = 2
UNDECIDED = -1  # `search/chosen` of an unfinished search
