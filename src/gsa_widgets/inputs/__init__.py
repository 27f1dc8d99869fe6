"""The inputs: their encodings, distributions, groups and dependence."""
