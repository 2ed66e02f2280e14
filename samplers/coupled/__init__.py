"""Sampling a mixture whose labels or components enter other terms of a model."""
