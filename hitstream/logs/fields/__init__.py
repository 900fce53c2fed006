"""Records into events: which field plays which part, and the rules for its values."""
