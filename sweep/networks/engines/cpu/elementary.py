"""Vectorized tanh, exp and log, accurate to a few float32 ulps. The C library's versions are scalar."""

from sweep.networks.algebra import where
from sweep.networks.engines.cpu.compilation import inlined
from sweep.networks.engines.cpu.lanes import Lanes, exp2_integer, rint


@inlined
def tanh(x: Lanes) -> Lanes:
    """A rational minimax approximation on ±8, outside which tanh rounds to ±1 in float32. NaN propagates."""
    x = where(x > 8.0, 8.0, x)
    x = where(x < -8.0, -8.0, x)
    x2 = x * x
    numerator = 1.0 + x2 * (0.1344679482 + x2 * (0.00357431273 + x2 * (2.193911437e-05 + x2 * 1.529244692e-08)))
    denominator = 1.0 + x2 * (0.4678012413 + x2 * (0.02617480155 + x2 * (0.0003415717632 + x2 * 8.547688722e-07)))
    return x * numerator / denominator


@inlined
def exp_negative(x: Lanes) -> Lanes:
    """Return exp(-x) for x ≥ 0, by range reduction and a Taylor series."""
    x = where(x < 80.0, x, 80.0)
    exponent = rint(x * -1.4426950408889634)
    r = exponent * -0.6931471805599453 - x
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * exp2_integer(exponent)


@inlined
def log1p(x: Lanes) -> Lanes:
    """Return log(1 + x) for x from 0 to 1, as 2 artanh(x / (2 + x))."""
    r = x / (2.0 + x)
    r2 = r * r
    return r * (2.0 + r2 * (2 / 3 + r2 * (2 / 5 + r2 * (2 / 7 + r2 * (2 / 9 + r2 * (2 / 11 + r2 * (2 / 13)))))))
