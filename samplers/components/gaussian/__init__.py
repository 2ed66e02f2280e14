"""The Gaussian component, which serves all 14 covariance families."""
