"""The final model's odds ratios."""

import pandas as pd

from sweep.results.reader import ResultsFile


def sort_odds_ratios(results: ResultsFile) -> pd.DataFrame:
    """Return `results.odds_ratios` with its index, in the order of the final model's variable ranking."""
    table = results.odds_ratios
    if table.empty:
        return table
    rank = table["variable"].map(results.ranking.set_index("variable")["final_rank"])
    return table.loc[rank.sort_values(kind="stable").index]
