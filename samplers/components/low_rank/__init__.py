"""The component of the two families whose covariances are low rank plus diagonal."""
