"""`serve`: lists over HTTP, from models that learn a run's events as they come."""
