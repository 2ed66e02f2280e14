"""Compiled mathematics that knows nothing of mixtures, and the way it is compiled."""
