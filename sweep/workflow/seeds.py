"""Random number generators that depend on the study's seed and on what is drawn, never on where or when."""

from enum import IntEnum

import numpy as np


class RandomStream(IntEnum):
    """The purpose of a random draw. The values enter seeds, so changing one changes results."""

    ROW_ORDER = 0
    INITIAL_WEIGHTS = 1
    PERMUTATIONS = 2
    ODDS_RATIO_ROWS = 3
    REPLICATE_ROWS = 4
    BOOTSTRAP_SAMPLE = 5
    CONFIDENCE_NETWORK_ROWS = 6
    CONFIDENCE_NETWORK_WEIGHTS = 7
    TREES = 8
    RIDGE_WEIGHTS = 9
    POSTERIOR = 10
    IMPUTATIONS = 11


def create_generator(seed: int, stream: int, *indices: int) -> np.random.Generator:
    """Return the generator of `stream` for `indices`, each of which is at least -1."""
    entropy = [number + 1 for number in (stream, *indices)]  # seeds cannot be negative
    return np.random.default_rng([seed, 2, len(entropy), *entropy])
