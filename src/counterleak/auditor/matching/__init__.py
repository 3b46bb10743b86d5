"""Match answers against the rows, values and other columns of members and non-members."""
