"""Interleaving: one list from two recommenders, its impression, and which side its visitor preferred."""
