"""The loss and its gradient by backpropagation, as matrix products on the array API.

`weights` is (network, weight), `inputs` is (row, input), `outcome` is (row,) and `sample_weights` is (network, row)
or (1, row). Each loss is the (network,) sum of sample_weight · loss over the rows.
"""

from collections.abc import Callable

from array_api_compat import array_namespace

from sweep.config.training import Activation, TrainingSettings
from sweep.networks import forward
from sweep.networks.forward import Array
from sweep.networks.layout import Layout


def compute_activation_derivative(outputs: Array, activation: Activation) -> Array:
    """Return the derivative of the activation function, from its `outputs`."""
    return 1 - outputs * outputs if activation == "tanh" else outputs * (1 - outputs)


def compute_output_loss(
    logits: Array, outcome: Array, sample_weights: Array, training: TrainingSettings
) -> tuple[Array, Array]:
    """Return the loss of (network, row) `logits`, and its derivative with respect to them as (network, 1, row)."""
    xp = array_namespace(logits)
    risk = forward.sigmoid(logits)
    residual = risk - outcome
    if training.loss == "cross_entropy":
        loss = xp.log1p(xp.exp(-abs(logits))) + xp.where(logits > 0, 1 - outcome, -outcome) * logits
        delta = residual
    else:
        loss, delta = residual * residual, 2 * residual * risk * (1 - risk)
    return xp.sum(loss * sample_weights, axis=1), (delta * sample_weights)[:, None]


def compute_head_loss(
    products: Array, head: Array, outcome: Array, sample_weights: Array, training: TrainingSettings
) -> tuple[Array, Array, Array]:
    """Return the loss and its derivatives with respect to `products` and `head`.

    `products` is the last hidden layer's (network, unit, row) pre-activations without biases. `head` is the end of
    the weight vector: that layer's biases, the output weights and the output bias.
    """
    xp, unit_count = array_namespace(products), products.shape[1]
    biases, output_weights = head[:, :unit_count, None], head[:, unit_count:-1, None]
    hidden = forward.apply_activation(products + biases, training.activation)
    logits = (output_weights.mT @ hidden)[:, 0] + head[:, -1:]
    loss, output_delta = compute_output_loss(logits, outcome, sample_weights, training)
    delta = output_weights * output_delta * compute_activation_derivative(hidden, training.activation)
    gradients = [xp.sum(delta, axis=2), (hidden @ output_delta.mT)[:, :, 0], xp.sum(output_delta, axis=2)]
    return loss, delta, xp.concat(gradients, axis=1)


def compute_loss_and_gradient(
    layout: Layout,
    weights: Array,
    inputs: Array,
    outcome: Array,
    sample_weights: Array,
    training: TrainingSettings,
    compute_head_loss: Callable = compute_head_loss,
) -> tuple[Array, Array]:
    """Return the loss and its (network, weight) gradient."""
    xp, network_count = array_namespace(weights), len(weights)
    if layout.hidden:
        layers = forward.split_layers(layout, weights)[:-1]
        *outputs, products = forward.compute_layer_outputs(layers, inputs, training.activation)
        head = weights[:, -2 * layout.hidden[-1] - 1 :]
        loss, delta, *gradients = compute_head_loss(products, head, outcome, sample_weights, training)
        for layer, layer_inputs in zip(reversed(layers[1:]), reversed(outputs), strict=True):
            layer_gradient = (layer_inputs @ delta.mT).reshape(network_count, -1)
            delta = (layer[:, :-1] @ delta) * compute_activation_derivative(layer_inputs, training.activation)
            gradients = [xp.sum(delta, axis=2), layer_gradient, *gradients]
    else:
        logits = forward.compute_logits(layout, weights, inputs, training.activation)
        loss, delta = compute_output_loss(logits, outcome, sample_weights, training)
        gradients = [xp.sum(delta, axis=2)]
    unit_count = layout.widths[1]
    stacked_gradient = delta.reshape(network_count * unit_count, -1) @ inputs
    first_gradient = stacked_gradient.reshape(network_count, unit_count, layout.input_count).mT
    return loss, xp.concat([first_gradient.reshape(network_count, layout.input_count * unit_count), *gradients], axis=1)
