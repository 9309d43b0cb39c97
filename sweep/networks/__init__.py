"""Batches of neural networks, the engines that evaluate them and the optimizers that train them."""
