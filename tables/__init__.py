"""What was recorded: reading, screening and scaling a table, and the interval of each cell."""
