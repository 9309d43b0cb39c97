"""A trained ensemble as an ordinary PyTorch module."""

import numpy as np
import torch

from sweep.networks import forward
from sweep.networks.ensembles import Ensembles


class EnsembleModule(torch.nn.Module):
    """Maps (row, input) to (row,) risks. `members` holds one `Sequential` per network."""

    def __init__(self, ensemble: Ensembles) -> None:
        super().__init__()
        layout, activation, weights = ensemble.layout, ensemble.activation, ensemble.weights[0]
        self.intercept, self.slope = ensemble.intercept, ensemble.slope
        skip_weights = np.zeros(layout.input_count) if ensemble.skip_weights is None else ensemble.skip_weights
        self.skip_weights = torch.nn.Parameter(torch.tensor(skip_weights, dtype=torch.float32))
        self.members = torch.nn.ModuleList()
        for layers in zip(*forward.split_layers(layout, torch.tensor(weights)), strict=True):
            member = torch.nn.Sequential()
            for layer in layers:
                linear = torch.nn.Linear(len(layer) - 1, layer.shape[1])
                linear.load_state_dict({"weight": layer[:-1].T, "bias": layer[-1]})
                is_tanh = activation == "tanh" and layer is not layers[-1]
                member.extend([linear, torch.nn.Tanh() if is_tanh else torch.nn.Sigmoid()])
            self.members.append(member)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the recalibrated mean risk of the members."""
        risk = torch.cat([member(inputs) for member in self.members], dim=-1).mean(dim=-1)
        return torch.sigmoid(self.intercept + self.slope * torch.logit(risk) + inputs @ self.skip_weights)
