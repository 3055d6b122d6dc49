"""Which leaks fail a check: the project's settings, budgets and baseline."""
