"""Uncertainty propagation: the distribution of the output, given those of the inputs."""
