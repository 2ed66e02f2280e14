"""What is believed: the priors, and the PyMC model that they make."""
