"""The forward pass as matrix products on the array API, for saved models and the `torch` engine.

`weights` is (network, weight) and `inputs` is (row, input) throughout.
"""

from itertools import pairwise
from typing import Any

from array_api_compat import array_namespace

from sweep.config.training import Activation
from sweep.networks.layout import Layout

Array = Any


def sigmoid(logits: Array) -> Array:
    """Return the logistic function of `logits`, without overflow."""
    xp = array_namespace(logits)
    exponential = xp.exp(-abs(logits))
    return xp.where(logits >= 0, 1.0, exponential) / (1 + exponential)


def split_layers(layout: Layout, weights: Array) -> list[Array]:
    """Return each layer as (network, fan_in + 1, fan_out), with the biases in the last row."""
    return [weights[:, columns].reshape(-1, fan_in + 1, fan_out) for columns, fan_in, fan_out in layout.layers]


def apply_activation(pre_activations: Array, activation: Activation) -> Array:
    """Apply the activation function of the hidden units elementwise."""
    xp = array_namespace(pre_activations)
    return xp.tanh(pre_activations) if activation == "tanh" else 0.5 + 0.5 * xp.tanh(0.5 * pre_activations)


def compute_layer_outputs(layers: list[Array], inputs: Array, activation: Activation) -> list[Array]:
    """Return each layer's output as (network, unit, row). The last excludes its biases and activation function."""
    first_weights = layers[0][:, :-1]
    network_count, input_count, unit_count = first_weights.shape
    # Stacking the first layers of all networks gives one large matrix product.
    stacked_weights = first_weights.mT.reshape(network_count * unit_count, input_count)
    outputs = [(stacked_weights @ inputs.T).reshape(network_count, unit_count, len(inputs))]
    for previous_layer, layer in pairwise(layers):
        outputs[-1] += previous_layer[:, -1, :, None]
        outputs[-1] = apply_activation(outputs[-1], activation)
        outputs.append(layer[:, :-1].mT @ outputs[-1])
    return outputs


def compute_logits(layout: Layout, weights: Array, inputs: Array, activation: Activation) -> Array:
    """Return the (network, row) log odds."""
    outputs = compute_layer_outputs(split_layers(layout, weights), inputs, activation)
    return outputs[-1][:, 0] + weights[:, -1:]
