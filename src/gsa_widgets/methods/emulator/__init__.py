"""Sobol indices from few runs, through a Gaussian process on a sequential design."""
