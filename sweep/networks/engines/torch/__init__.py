"""The `torch` engine: batches of networks on a GPU, or as PyTorch operations on the CPU."""
