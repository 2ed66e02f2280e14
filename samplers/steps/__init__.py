"""The step methods that `pm.sample` runs."""
