"""The `cpu` engine: the optimizers and a sparse network compiled by Numba, with networks in SIMD lanes."""

LANE_COUNT = 16
