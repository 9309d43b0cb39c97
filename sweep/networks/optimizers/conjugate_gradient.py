"""The search direction of nonlinear conjugate gradients."""

from sweep.networks.algebra import Vector, axpby, dot, full_like, where


def compute_conjugate_direction(out: Vector, gradient: Vector, old_gradient: Vector, old_direction: Vector) -> None:
    """Write the Polak–Ribière direction to `out`, or the steepest descent direction where β is negative."""
    beta = (dot(gradient, gradient) - dot(gradient, old_gradient)) / dot(old_gradient, old_gradient)
    axpby(out, full_like(beta, -1.0), gradient, where(beta > 0.0, beta, 0.0), old_direction)
