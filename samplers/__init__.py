"""How it is sampled: PyMC step methods over compiled kernels."""
