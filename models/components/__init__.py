"""The Gaussian component: its covariance families and its prior."""
