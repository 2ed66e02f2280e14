"""How it is sampled: compiled moves, the chains that make them, and PyMC's steps."""
