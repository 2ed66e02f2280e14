"""What a cluster is, to the compiled sampler."""
