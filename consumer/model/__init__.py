"""The consumer that tests and trains one model."""
