"""From sampled partitions to the clusters that are reported."""
