"""What the draws say: K, the partition, diagnostics, prediction and plots."""
