"""Tree ensembles, evaluated one block of a design at a time.

A design's row differs from its base row in few columns, so most of its path through most trees is
already known. numba and treelite are imported only for large jobs.
"""
