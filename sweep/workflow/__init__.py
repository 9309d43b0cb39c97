"""Typed tasks, workflow combinators, splits and the cost model."""
