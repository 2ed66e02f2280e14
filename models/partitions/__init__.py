"""Priors on how rows fall into clusters."""
