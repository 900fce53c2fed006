"""The consumer of a run's results, which serves their figures."""
