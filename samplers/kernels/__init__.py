"""The compiled moves of the sampler, as functions of plain arrays."""
