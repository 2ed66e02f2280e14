"""The pictures of a fit. Matplotlib is slow to import, so only these modules do."""
