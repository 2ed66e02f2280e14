"""Which components of one draw make one cluster, and which are outliers."""
