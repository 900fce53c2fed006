"""From a live topic to a run's events topic."""
