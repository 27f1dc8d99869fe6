"""Detection and sampling of dependence among inputs.

`structure` splits the columns into independent blocks. `block_fitting` fits a `BlockModel` to
each: a Gaussian mixture copula, a Chow-Liu tree, a hot deck, or a declared Gaussian copula.
"""
