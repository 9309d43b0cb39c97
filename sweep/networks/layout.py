"""The index of each weight in the flat parameter vector of a network.

Layers are consecutive. A layer is a row-major (fan_in + 1, fan_out) matrix whose last row holds the biases.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np


@dataclass(frozen=True)
class Layout:
    """A fully connected network with `input_count` inputs, `hidden` units per hidden layer and one output."""

    input_count: int
    hidden: tuple[int, ...]

    @cached_property
    def widths(self) -> tuple[int, ...]:
        """The size of each layer, from the inputs to the output."""
        return (self.input_count, *self.hidden, 1)

    @cached_property
    def layers(self) -> tuple[tuple[slice, int, int], ...]:
        """For each layer: its slice of the vector, its fan-in and its fan-out."""
        layers, start = [], 0
        for fan_in, fan_out in pairwise(self.widths):
            stop = start + (fan_in + 1) * fan_out
            layers.append((slice(start, stop), fan_in, fan_out))
            start = stop
        return tuple(layers)

    @property
    def weight_count(self) -> int:
        """The length of the vector, biases included."""
        return self.layers[-1][0].stop

    @cached_property
    def penalty_mask(self) -> np.ndarray:
        """(weight,) 1 for a weight, 0 for a bias."""
        penalty_mask = np.ones(self.weight_count, np.float32)
        for layer_slice, _, fan_out in self.layers:
            penalty_mask[layer_slice.stop - fan_out : layer_slice.stop] = 0
        return penalty_mask

    def get_weight_mask(self, input_mask: np.ndarray) -> np.ndarray:
        """Expand a (…, input) mask to (…, weight): false for the first-layer weights of an excluded input."""
        mask = np.ones((*input_mask.shape[:-1], self.weight_count), bool)
        mask[..., : self.input_count * self.widths[1]] = np.repeat(input_mask, self.widths[1], axis=-1)
        return mask

    def initialize_weights(self, random: np.random.Generator, network_count: int, event_rate: float) -> np.ndarray:
        """Return (network, weight) Glorot initial weights, with the log odds of `event_rate` as the output bias.

        The first k networks do not depend on `network_count`, so an ensemble is a prefix of any larger one.
        """
        weights = random.uniform(-1, 1, (network_count, self.weight_count))
        for layer_slice, fan_in, fan_out in self.layers:
            weights[:, layer_slice] *= np.sqrt(6 / (fan_in + fan_out)) if self.hidden else 0
        weights[:, -1] = np.log(event_rate / (1 - event_rate))
        return weights.astype(np.float32)


def format_hidden(hidden: tuple[int, ...]) -> str:
    """Format hidden layer sizes as `0`, `14` or `8-4`."""
    return "-".join(map(str, hidden)) or "0"
