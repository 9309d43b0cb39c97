"""The weights of the final model's first ensemble member, as a graph from variables to the output."""

from dataclasses import dataclass

import numpy as np

from sweep.model.final_model import Model
from sweep.networks import forward

MAX_VARIABLES, MAX_UNITS = 20, 16


@dataclass(frozen=True)
class NetworkGraph:
    """`magnitudes` has one (source node, target node) matrix per layer. The first one's sources are `variables`."""

    variables: list[str]
    magnitudes: list[np.ndarray]


def build_network_graph(model: Model) -> NetworkGraph | None:
    """Return the graph, or None if it is too large to plot. A variable's edge is the L2 norm over its inputs."""
    layout = model.ensemble.layout
    if len(model.variables) > MAX_VARIABLES or max(layout.widths[1:]) > MAX_UNITS or not layout.input_count:
        return None
    first_layer, *later_layers = (matrix[0, :-1] for matrix in forward.split_layers(layout, model.ensemble.weights[0]))
    squared_norms = np.zeros((len(model.variables), first_layer.shape[1]))
    np.add.at(squared_norms, model.encoder.variable_of_input, first_layer**2)
    names = [variable.name for variable in model.variables]
    return NetworkGraph(names, [np.sqrt(squared_norms), *map(np.abs, later_layers)])
