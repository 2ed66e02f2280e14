"""Geweke's test of the sampler against the PyMC model."""
