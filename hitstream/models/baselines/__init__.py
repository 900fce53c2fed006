"""The models that only count, and `logged`."""
