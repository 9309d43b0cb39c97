"""The candidates of a study, in a fixed order: architecture slowest, ensemble size fastest."""

from dataclasses import dataclass
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from sweep.config.grid import AUTO_DECAY
from sweep.config.study import Study
from sweep.records import record, stored

# Squared error has about a quarter of the gradient, and logistic units need weights twice as large.
AUTO_DECAY_FACTOR = 0.25


class Hyperparameters(NamedTuple):
    """The training settings of a candidate. `step_size` and `epochs` apply to stochastic gradient descent."""

    decay: float
    step_size: float
    epochs: int


@record
class Candidate:
    """An architecture, its hyperparameters and the number of networks to train."""

    hidden: tuple[int, ...] = stored("hidden")
    hyperparameters: Hyperparameters = stored("hyperparameters")
    member_count: int = stored("members")
    relative_decay: bool = stored("relative_decay")  # whether the decay is a multiple of `compute_decay_unit`


@dataclass(frozen=True)
class Grid:
    """The three axes whose product is the list of candidates."""

    architectures: list[tuple[int, ...]]
    hyperparameters: list[Hyperparameters]
    ensemble_sizes: list[int]
    relative_decay: bool = False

    @classmethod
    def from_study(cls, study: Study) -> Grid:
        """Return the grid of `study`, with automatic weight decay resolved to multiples."""
        grid, training = study.grid, study.training
        scale = AUTO_DECAY_FACTOR ** ((training.loss == "squared_error") + (training.activation == "logistic"))
        decays = grid.listed_decays or [scale * multiple for multiple in AUTO_DECAY]
        hyperparameters = [
            Hyperparameters(float(decay), float(step_size), epochs)
            for decay, step_size, epochs in product(decays, grid.step_size, grid.passes)
        ]
        return cls([tuple(hidden) for hidden in grid.hidden], hyperparameters, grid.ensemble, grid.has_relative_decay)

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.architectures), len(self.hyperparameters), len(self.ensemble_sizes)

    def __len__(self) -> int:
        return prod(self.shape)

    def __getitem__(self, index: int) -> Candidate:
        architecture, hyperparameters, ensemble = np.unravel_index(index, self.shape)
        hidden = self.architectures[architecture]
        member_count = count_trained_members(hidden, self.ensemble_sizes[ensemble])
        return Candidate(hidden, self.hyperparameters[hyperparameters], member_count, self.relative_decay)

    def get_axis_indices(self) -> np.ndarray:
        """Return (3, candidate): each candidate's index on the three axes."""
        return np.indices(self.shape).reshape(3, -1)


def count_trained_members(hidden: tuple[int, ...], ensemble_size: int) -> int:
    """Return how many networks an ensemble needs. Without a hidden layer all members are identical."""
    return ensemble_size if hidden else 1


def compute_decay_unit(row_count: float, event_rate: float) -> float:
    """Return √(rows · p · (1 − p)), the unit of automatic weight decay and of its multiples."""
    return float(np.sqrt(row_count * event_rate * (1 - event_rate)))
