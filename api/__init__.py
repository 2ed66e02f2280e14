"""Bayesian clustering with parsimonious Dirichlet-process Gaussian mixtures."""
