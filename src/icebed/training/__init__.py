"""The network, its solver, and the runs and folds."""
