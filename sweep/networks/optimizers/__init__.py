"""L-BFGS, conjugate gradients and stochastic gradient descent, written once for every engine.

All networks of a batch share each function evaluation, but each accepts its step, shortens it or stops by itself,
so no result depends on the other networks. These modules use only `algebra` and arithmetic, and the caller
allocates the `Workspace`, so that they compile unchanged.
"""
