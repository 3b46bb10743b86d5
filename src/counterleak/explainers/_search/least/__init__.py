"""The searches for the least change: on trees, on linear models, by a solver, and by trial."""
