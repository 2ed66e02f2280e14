"""What is believed: checked data, covariance families, priors and the PyMC model."""
